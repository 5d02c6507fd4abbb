import { isValidName, isWithin, isWithinAny, type Name, REVERSE_ZONES, under } from '../../wire/name.js';
import { Type } from '../../wire/protocol.js';

export interface NamedType {
  readonly name: Name;
  readonly type: number;
}

/** Where a question was found. `services` has every Service's address, and `records` a sample of each other kind. */
export const ORIGINS = ['names', 'corefile', 'agent', 'records', 'caches', 'services'] as const;
export type Origin = (typeof ORIGINS)[number];

export type Found = Partial<Record<Origin, readonly NamedType[]>>;

/** No zone has this label, so a name with it shows how a zone denies, or that it has a wildcard. */
export const ABSENT_LABEL = 'neardns-compare';

export const questionsOnZone = (zone: Name): NamedType[] => [
  { name: zone, type: Type.SOA },
  { name: zone, type: Type.A },
  { name: under(zone, ABSENT_LABEL), type: Type.A },
];

export const isClusterName = (name: Name, domain: Name): boolean =>
  isWithin(name, domain) || isWithinAny(name, REVERSE_ZONES);

/** Two right servers may answer ANY and transfers differently, and each names itself as the cluster's name server. */
function isComparable({ name, type }: NamedType, domain: Name): boolean {
  const isMeta = type === Type.OPT || (type >= Type.TSIG && type <= Type.ANY);
  const namesServer = (type === Type.NS && isClusterName(name, domain)) || name === under(domain, 'ns.dns');
  return isValidName(name) && !isMeta && !namesServer;
}

/** Lists each question once, under the first origin that has it. */
export function gather(found: Found, domain: Name, ignored: readonly Name[]): (NamedType & { origin: Origin })[] {
  const seen = new Set<string>();
  const isNew = ({ name, type }: NamedType): boolean => seen.size < seen.add(`${name} ${type}`).size;
  return ORIGINS.flatMap((origin) =>
    (found[origin] ?? [])
      .filter((each) => isComparable(each, domain) && !isWithinAny(each.name, ignored) && isNew(each))
      .map(({ name, type }) => ({ name, type, origin })),
  );
}
