import type { ResolvConf } from '../../config/resolv-conf.js';
import { isValidName, type Name } from '../../wire/name.js';

export type StubResolver = 'glibc' | 'musl' | 'go';

/** NODATA is NOERROR with no record of the type; TIMEOUT is no reply; anything else is an rcode. */
export type Result = 'ANSWER' | 'NODATA' | 'TIMEOUT' | (string & {});

interface Walk {
  readonly resolved: boolean;
  /** A search that ended before the end of its list has a reason. */
  readonly stoppedBecause?: string;
}

const MAX_NDOTS = 15;
/** musl reads lines into a buffer of this size, and skips those that do not fit. */
const MUSL_LINE_BYTES = 256;

export function ndotsOf({ options }: ResolvConf): number {
  const written = options.findLast((option) => /^ndots:\d+$/.test(option));
  return written ? Math.min(Number(written.slice(6)), MAX_NDOTS) : 1;
}

export function muslIgnoresSearch({ searches }: ResolvConf): boolean {
  return `search ${searches.join(' ')}\n`.length >= MUSL_LINE_BYTES;
}

/** Returns the names that the stub resolver tries, in order, if each is denied. */
export function candidatesFor(written: string, conf: ResolvConf, resolver: StubResolver): Name[] {
  if (written.endsWith('.')) return [written];
  const bare = `${written}.`;
  const searches = resolver === 'musl' && muslIgnoresSearch(conf) ? [] : conf.searches;
  const expanded = searches.flatMap((domain) => {
    if (domain !== '.') return [`${bare}${domain.replace(/\.$/, '')}.`];
    return resolver === 'glibc' ? [bare] : [];
  });
  const searched = expanded.filter(isValidName);
  if (written.split('.').length - 1 >= ndotsOf(conf)) return resolver === 'musl' ? [bare] : [bare, ...searched];
  const skipsBare =
    resolver === 'glibc' &&
    !written.includes('.') &&
    searched.length > 0 &&
    conf.options.some((option) => /^no.tld.query$/.test(option));
  return skipsBare || searched.includes(bare) ? searched : [...searched, bare];
}

/** musl looks at the replies in order, and the first that is not NOERROR decides, even if the other has addresses. */
function muslVerdict(results: readonly Result[]): Walk | undefined {
  const fault = results.find((result) => result !== 'ANSWER' && result !== 'NODATA');
  if (fault === 'NXDOMAIN') return undefined;
  if (fault) return { resolved: false, stoppedBecause: `musl gives up on ${fault}` };
  if (results.includes('ANSWER')) return { resolved: true };
  return { resolved: false, stoppedBecause: 'musl stops at a name that exists but has no address' };
}

/** Tries the candidates as that resolver would. `ask` gives one result for each record type. */
export async function walkSearchList(
  written: string,
  conf: ResolvConf,
  resolver: StubResolver,
  ask: (name: Name) => Promise<readonly Result[]>,
): Promise<Walk> {
  const candidates = candidatesFor(written, conf, resolver);
  const bare = `${written}.`;
  let stoppedBecause: string | undefined;
  for (const [index, name] of candidates.entries()) {
    if (stoppedBecause && (name !== bare || candidates[0] === bare)) continue;
    const results = await ask(name);
    if (resolver === 'musl') {
      const verdict = muslVerdict(results);
      if (verdict) return verdict;
      continue;
    }
    if (results.includes('ANSWER')) return { resolved: true };
    const goesOn = results.some((result) => ['NXDOMAIN', 'NODATA', 'SERVFAIL'].includes(result));
    const wasBareFirst = index === 0 && name === bare;
    if (resolver === 'glibc' && !goesOn && !wasBareFirst && name !== bare)
      stoppedBecause = `glibc skips the other search domains after ${results[0]}`;
  }
  return { resolved: false, stoppedBecause };
}
