import { type Ask, messageIn } from '../../../admin/ask.js';
import { randomToken } from '../../../base/random.js';
import { searchListOf } from '../../../config/resolv-conf.js';
import { realSources } from '../../../config/sources.js';
import { isValidName, type Name, under, withoutDot } from '../../../wire/name.js';
import { Type } from '../../../wire/protocol.js';
import { resultOf } from '../../explain/step.js';
import { MAX_SEARCHES } from '../../kubelet.js';
import type { Report } from '../../report.js';

const EFFECTS: Partial<Record<string, string>> = {
  ANSWER: "has a wildcard, so a pod's lookup of an outside name gets the wildcard's address",
  NODATA: "says that every name in it exists, so musl's lookups of outside names end there without an address",
};

/** A pod tries each search domain before an outside name itself, so a domain that knows every name captures them all. */
export async function checkSearchDomains(
  { resolvConf, domain, server }: { resolvConf: string; domain: Name; server: string },
  ask: Ask,
  report: Report,
): Promise<void> {
  const ofNode = searchListOf(realSources.read(resolvConf)).filter((search) => search !== '.');
  const searches = [...new Set([under(domain, 'default.svc'), under(domain, 'svc'), domain, ...ofNode])].slice(
    0,
    MAX_SEARCHES,
  );
  const results = await Promise.all(
    searches.map(async (search) => {
      const name = under(search, `${randomToken()}.example`);
      return isValidName(name) ? resultOf(messageIn(await ask({ server, name, type: Type.A })), Type.A) : 'NXDOMAIN';
    }),
  );
  for (const [index, search] of searches.entries()) {
    const [title, result] = [`the search domain ${withoutDot(search)}`, results[index]];
    const fix = ofNode.includes(search)
      ? `take the domain out of the search line of ${resolvConf}, or remove its wildcard; pods get the new line as they restart`
      : "remove the line of the cluster's Corefile that answers for every name there";
    if (EFFECTS[result]) report.find('search-wildcard', `${title} ${EFFECTS[result]}`, fix);
    else if (result !== 'NXDOMAIN') report.skip(title, `${server} gives ${result} for a name in it`);
  }
  if (results.every((result) => result === 'NXDOMAIN'))
    report.pass(`no search domain has a wildcard: ${searches.map(withoutDot).join(', ')}`);
}
