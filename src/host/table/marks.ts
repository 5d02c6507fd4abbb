import { canonicalIp, type Family, familyOf } from '../../base/address.js';
import type { Protocol } from '../../wire/query.js';
import type { Run } from '../run.js';
import { RECENT_MS, type SetName, SILENT_MS, TABLE } from './rules/state.js';

// The rules note in their sets whose packets have gone unanswered. The agent reads those marks, and lengthens some.

export interface Path {
  readonly client: string;
  readonly protocol: Protocol;
  readonly server: string;
}

export interface Mark extends Path {
  readonly remainingMs: number;
}

interface ListedMark extends Mark {
  /** The mark was given more time than the rules give a silent path to the agent. */
  readonly isLengthened: boolean;
}

export interface Marks {
  readonly clients: readonly string[];
  readonly missed: readonly Mark[];
  readonly silent: readonly ListedMark[];
}

interface Element {
  val?: string | { concat?: string[] };
  /** nft lists the timeout only if it is not the set's own. */
  timeout?: number;
  expires?: number;
}

/** One run of nft can list only one set. */
async function elementsOf(run: Run, families: readonly Family[], name: SetName): Promise<Element[]> {
  const elements: Element[] = [];
  for (const family of families) {
    const text = await run('nft', ['--json', 'list', 'set', ...TABLE.split(' '), name + family]);
    const objects: { set?: { elem?: { elem?: Element }[] } }[] = JSON.parse(text).nftables;
    for (const { elem } of objects.flatMap(({ set }) => set?.elem ?? [])) if (elem) elements.push(elem);
  }
  return elements;
}

function markOf({ val, timeout = 0, expires = 0 }: Element): ListedMark[] {
  const [first = '', protocol, last = ''] = (typeof val === 'object' && val.concat) || [];
  const [client, server] = [canonicalIp(first), canonicalIp(last)];
  if (!client || !server || (protocol !== 'udp' && protocol !== 'tcp')) return [];
  // nft rounds the seconds down.
  return [{ client, protocol, server, remainingMs: (expires + 1) * 1000, isLengthened: timeout * 1000 > SILENT_MS }];
}

/** Lists the pods that have asked lately. */
export async function readClients(run: Run, families: readonly Family[]): Promise<string[]> {
  const elements = await elementsOf(run, families, 'clients');
  return elements.flatMap(({ val }) => (typeof val === 'string' && canonicalIp(val)) || []);
}

export async function readMarks(run: Run, families: readonly Family[]): Promise<Marks> {
  const read = async (name: SetName) => (await elementsOf(run, families, name)).flatMap(markOf);
  return { silent: await read('silent'), missed: await read('missed'), clients: await readClients(run, families) };
}

/** A script that has each path skipped for its remaining time. The next packet that is lost on it marks it again. */
export function silencingScript(marks: readonly Mark[]): string {
  const lines = marks.flatMap(({ client, protocol, server, remainingMs }) => {
    if (canonicalIp(client) !== client || canonicalIp(server) !== server) return [];
    const element = (name: SetName): string =>
      `element ${TABLE} ${name}${familyOf(client)} { ${client} . ${protocol} . ${server}`;
    // Only an element that exists can be deleted, and only a new one gets a new timeout.
    const remove = (name: SetName): string[] => [`add ${element(name)} }`, `delete ${element(name)} }`];
    const renew = (name: SetName, timeoutMs: number): string[] => [
      ...remove(name),
      `add ${element(name)} timeout ${Math.ceil(timeoutMs)}ms }`,
    ];
    // The round ends too, or its next packet would arrive and clear the marks.
    return [...remove('grace'), ...renew('silent', remainingMs), ...renew('missed', remainingMs + RECENT_MS)];
  });
  return lines.map((line) => `${line}\n`).join('');
}

/** A script that has every client try every path again. */
export function forgettingScript(families: readonly Family[]): string {
  return families.map((family) => `flush set ${TABLE} silent${family}\nflush set ${TABLE} missed${family}\n`).join('');
}
