import { parseDomain } from '../config/domain-list.js';
import { labelsOf, type Name, suffixesOf, withoutDot } from '../wire/name.js';
import type { Sum } from './entries.js';

/** What `history --allow-list --json` prints, beside how the nodes were read. */
interface AllowList {
  readonly allow: readonly string[];
  /** These names were asked for, but only a person can say whether they belong in the list. */
  readonly undecided: readonly Name[];
  /** The audit log's bounds have left out the names of this many queries. */
  readonly unnamedQueries: number;
}

const ADDRESS_TYPES = ['A', 'AAAA'];

/** A name without an address is only a miss on the search list, unless it was asked for something else. */
const hasResolved = ({ rcodes, addresses = [], types }: Sum): boolean =>
  rcodes.includes('NOERROR') && (addresses.length > 0 || types.some((type) => !ADDRESS_TYPES.includes(type)));

const hasOnlyFailed = ({ rcodes }: Sum): boolean => !rcodes.includes('NOERROR') && !rcodes.includes('NXDOMAIN');

/** One query for a top-level domain, or for a name that reads as a wider one, must not allow all that is below it. */
const isPlainDomain = (name: Name): boolean => labelsOf(name).length > 1 && parseDomain(name) === name;

/** Gives the fewest of the audited names that cover all those that have resolved. */
export function allowListOf(sums: readonly Sum[]): AllowList {
  const namesOf = (test: (sum: Sum) => boolean): Name[] => sums.filter(test).flatMap(({ name }) => name ?? []);
  const resolved = namesOf(hasResolved);
  const needed = new Set(resolved.filter(isPlainDomain));
  const coverOf = (name: Name): Name | undefined => suffixesOf(name).findLast((suffix) => needed.has(suffix));
  const undecided = new Set([...resolved, ...namesOf(hasOnlyFailed)].filter((name) => !coverOf(name)));
  return {
    allow: [...needed]
      .filter((name) => coverOf(name) === name)
      .map(withoutDot)
      .sort(),
    undecided: [...undecided].sort(),
    unnamedQueries: sums.reduce((total, { name, count }) => total + (name === undefined ? count : 0), 0),
  };
}
