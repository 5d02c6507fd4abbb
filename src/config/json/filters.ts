import { dirname, resolve } from 'node:path';
import { mapInSlices } from '../../base/slices.js';
import { quote } from '../../base/text.js';
import { parseDomains } from '../domain-list.js';
import { type Domains, FILTER_ACTIONS, type Filter, isNamespacePattern } from '../filters.js';
import { writtenAt } from '../places.js';
import type { Value } from './document.js';

const KEYS = [
  'name',
  'namespaces',
  'deny',
  'denyFiles',
  'allow',
  'allowFiles',
  'seeNamespaces',
  'action',
  'failOpen',
] as const;

/** A filter's name is the label of a metric. */
const MAX_FILTERS = 1000;
/** Each pattern of `namespaces` is a comment in the nftables table. */
const MAX_PATTERNS = 2000;
const NAME = /^[\w][\w.-]{0,62}$/;
const DOMAIN_FIX = 'write one domain, such as "corp.example", or a network for its reverse names';

function readPatterns(list: Value | undefined): string[] | undefined {
  const parse = (text: string): string | undefined =>
    isNamespacePattern(text.toLowerCase()) ? text.toLowerCase() : undefined;
  const fix = 'write one namespace, in which * stands for any text, such as "sandbox-*"';
  return (
    list &&
    writtenAt(
      list.position,
      list.items().flatMap((item) => item.parsed(parse, 'a namespace', fix) ?? []),
    )
  );
}

async function readDomains(list: Value | undefined, files: Value | undefined): Promise<Domains | undefined> {
  const first = list ?? files;
  if (!first) return undefined;
  const written = await mapInSlices(list?.items() ?? [], (item) =>
    (item.parsed(parseDomains, 'a domain', DOMAIN_FIX) ?? []).map((domain) => writtenAt(item.position, { domain })),
  );
  const toPath = (text: string): string | undefined =>
    text === '' || /^\w+:\/\/|\p{Cc}/u.test(text) ? undefined : resolve(dirname(first.position.file), text);
  const fix = 'give the path of a file; nothing is downloaded';
  const paths = files?.items().flatMap((item) => item.parsed(toPath, 'a path', fix) ?? []);
  return writtenAt(first.position, { written: written.flat(), files: paths ?? [] });
}

/** Gives two filters for one that hides Services from every client, because only pods have a namespace of their own. */
export async function readFilter(value: Value): Promise<Filter[]> {
  const fields = value.fields(KEYS);
  if (!fields) return [];
  // Elsewhere a null counts as left out. Here that would widen a filter to every client, or lift a part of it.
  for (const [, member] of value.entries() ?? [])
    if (member.type === 'null') member.fail('it has no value', 'give it one, or remove the key');
  if (!fields.name) value.fail('the key "name" is missing', 'add it, such as "name": "malware"');
  const nameFix = 'use up to 63 letters, digits, dots, hyphens and underscores';
  const filter: Filter = {
    name: fields.name?.parsed((text) => NAME.exec(text)?.[0], "a filter's name", nameFix) ?? '',
    action: fields.action?.choice(FILTER_ACTIONS) ?? 'Enforce',
    failOpen: fields.failOpen?.flag() ?? false,
    namespaces: readPatterns(fields.namespaces),
    deny: await readDomains(fields.deny, fields.denyFiles),
    allow: await readDomains(fields.allow, fields.allowFiles),
    seeNamespaces: readPatterns(fields.seeNamespaces),
  };
  const { namespaces, deny, allow, seeNamespaces } = filter;
  if (fields.namespaces?.items().length === 0)
    fields.namespaces.fail('the list is empty', 'name a namespace, or remove the key to filter every client');
  if (!deny && !allow && !seeNamespaces)
    value.fail('the filter denies nothing', 'give it deny, denyFiles, allow, allowFiles or seeNamespaces');
  if (namespaces || !seeNamespaces) return [filter];
  fields.seeNamespaces?.warn(
    "without namespaces this is for every pod, kube-system's included, and none fails open unless failOpen says so",
    'add "namespaces", as ["*"] if that is meant',
  );
  const forPods = { ...filter, namespaces: ['*'], deny: undefined, allow: undefined };
  return deny || allow ? [{ ...filter, seeNamespaces: undefined }, forPods] : [forPods];
}

export async function readFilters(list: Value): Promise<Filter[]> {
  const items = list.items();
  if (items.length > MAX_FILTERS)
    return list.fail(`it has ${items.length} filters`, `keep at most ${MAX_FILTERS}`) ?? [];
  const lines = new Map<string, number>();
  const read = await mapInSlices(items, async (item) => {
    const parts = await readFilter(item);
    const name = parts.at(0)?.name ?? '';
    const earlier = lines.get(name);
    if (name && earlier) item.fail(`the name ${quote(name)} is given twice (also on line ${earlier})`, 'rename one');
    lines.set(name, item.position.line);
    return parts;
  });
  const filters = read.flat();
  if (filters.flatMap(({ namespaces = [] }) => namespaces).length > MAX_PATTERNS)
    return list.fail(`it names over ${MAX_PATTERNS} namespaces`, 'use patterns, such as "sandbox-*"') ?? [];
  return filters;
}
