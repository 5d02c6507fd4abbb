import { isFields } from '../base/fields.js';
import { isSlipOf, quote } from '../base/text.js';
import type { Schema } from '../kube/protobuf.js';
import type { Kind } from './objects.js';
import { SCHEMAS } from './schemas.js';

// The API server would refuse a misspelt, misplaced or mistyped field. In a file, it would only be missed.

/** These real fields look like ones that we read, or have the name of one in another place. */
const REAL_FIELDS = ['podIPs', 'hostIPs', 'annotations'];
/** Nobody writes these parts by hand. */
const UNCHECKED = ['targetRef', 'loadBalancer'];
/** People write a slice as they would any other object, or the older Endpoints. */
const FOREIGN_FIELDS: Partial<Record<Kind, string[]>> = { EndpointSlice: ['spec', 'subsets'] };
const MAX_REMEMBERED_KEYS = 64;

interface Level {
  readonly names: readonly string[];
  readonly texts: readonly string[];
  readonly below: ReadonlyMap<string, Level>;
  /** The keys that have been found to be no slip, since most objects of a large file have the same ones. */
  readonly harmless: Set<string>;
}

function levelOf(schema: Schema): Level {
  const fields = Object.values(schema).filter((field) => field !== undefined);
  const names = fields.map(([name]) => name);
  const below = fields.flatMap(([name, type]): [string, Level][] =>
    typeof type === 'object' && !UNCHECKED.includes(name) ? [[name, levelOf(type)]] : [],
  );
  const texts = fields.flatMap(([name, type]) => (type === 'string' ? name : []));
  return { names, texts, below: new Map(below), harmless: new Set([...names, ...REAL_FIELDS]) };
}

const allNames = ({ names, below }: Level): string[] => [...names, ...[...below.values()].flatMap(allNames)];

function findIn(value: unknown, level: Level, elsewhere: readonly string[]): string | undefined {
  for (const item of [value].flat().filter(isFields)) {
    for (const key in item) {
      const inner = level.below.get(key);
      const slip = inner && findIn(item[key], inner, elsewhere);
      if (slip) return slip;
      if (typeof item[key] === 'number' && level.texts.includes(key))
        return `${key} needs quotes, because YAML reads it as the number ${item[key]}`;
      if (level.harmless.has(key)) continue;
      const meant = level.names.find((name) => isSlipOf(key, name));
      if (meant) return `the unknown field ${quote(key)} is ignored: write ${meant}`;
      if (elsewhere.includes(key))
        return `the field ${key} is in the wrong place, and is ignored: check its indentation`;
      if (level.harmless.size < MAX_REMEMBERED_KEYS) level.harmless.add(key);
    }
  }
  return undefined;
}

/** Returns the function that describes the first slip in an object of one kind. */
export function slipFinder(kind: Kind): (value: unknown) => string | undefined {
  const top = levelOf(SCHEMAS[kind]);
  const elsewhere = [...allNames(top), ...(FOREIGN_FIELDS[kind] ?? [])];
  return (value) => findIn(value, top, elsewhere);
}
