import { canonicalIp, type Endpoint, formatEndpoint, isWildcard, parseEndpoint } from '../base/address.js';
import { UsageError } from '../base/errors.js';
import { STDIN } from '../base/files.js';
import { quote } from '../base/text.js';
import { parseDuration, parseSize, parseWhole } from '../base/units.js';
import type { Server } from '../config/model.js';
import { parseServer, SERVER_FORMS } from '../config/server-address.js';
import { type Name, parseName } from '../wire/name.js';
import { rcodes, types } from '../wire/protocol.js';

// Each reader of a flag's value throws a UsageError that says what to write.

export interface Reader<T> {
  (text: string): T;
  /** The shell offers these words, if they are all that the reader takes. */
  readonly choices?: readonly string[];
}

function reader<T>(parse: (text: string) => T | undefined, expected: string): Reader<T> {
  return (text) => {
    const value = parse(text.trim());
    if (value === undefined) throw new UsageError(`${quote(text)} is not ${expected}`);
    return value;
  };
}

function oneOf<T>(choices: readonly string[], parse: (text: string) => T | undefined): Reader<T> {
  return Object.assign(reader(parse, `one of ${choices.join(', ')}`), { choices });
}

function listOf<T extends Endpoint>(read: Reader<T>): Reader<T[]> {
  return (text) => {
    const items =
      text.trim() === 'none' ? [] : text.split(',').filter((item, index) => item.trim() !== '' || index === 0);
    return [...new Map(items.map(read).map((item) => [formatEndpoint(item), item])).values()];
  };
}

const ENDPOINT_FORMS = 'an address: write IP, IP:PORT or [IPv6]:PORT';

export const endpoint = reader((text) => parseEndpoint(text), ENDPOINT_FORMS);
export const endpoints = listOf(endpoint);
export const server = reader((text) => {
  const parsed = parseEndpoint(text);
  return parsed && !isWildcard(parsed.address) ? parsed : undefined;
}, ENDPOINT_FORMS);
export const servers = listOf(server);
export const upstreams: Reader<Server[]> = listOf(reader(parseServer, `a server: ${SERVER_FORMS}`));
export const address = reader(canonicalIp, 'an IP address');
export const name: Reader<Name> = reader(parseName, 'a domain name');
export const names: Reader<Name[]> = (list) => list.split(',').map((text) => name(text.trim().replace(/^\*\./, '')));
export const domain: Reader<Name> = reader(
  (text) => (/^[\w.-]{1,200}$/.test(text) && text !== '.' ? parseName(text) : undefined),
  'a domain name, such as cluster.local',
);
const asLabel = (text: string): string | undefined => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.exec(text)?.[0];
export const label = reader(asLabel, 'a namespace name');
export const poolName = reader(asLabel, "a pool's name: use lower-case letters, digits and hyphens");
const OBJECT_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;
/** `kubectl get nodes -o name` writes `node/` before each name. */
export const nodeName = reader(
  (text) => OBJECT_NAME.exec(text.replace(/^nodes?\//, '').toLowerCase())?.[0],
  "a node's name",
);
export const nodeNames: Reader<string[]> = (text) => text.split(',').map(nodeName);
export const contextName = reader((text) => text || undefined, "a context's name");
export const linkName = reader(
  (text) => (/^[a-z0-9][\w.-]{0,14}$/i.test(text) ? text : undefined),
  'an interface name: use up to 15 letters, digits, dots and hyphens',
);
export const text: Reader<string> = (value) => value;
export const path = reader(
  (text) => (text === '' || text === '-' ? undefined : text),
  'a path. This flag does not read standard input',
);
/** A file that is read only once may be `-`, for standard input. */
export const input = reader((text) => (text === '-' ? STDIN : text || undefined), 'a path, or - for standard input');
const eachOf =
  (pattern: RegExp, expected: string): Reader<string[]> =>
  (list) =>
    list.split(',').map(reader((text) => pattern.exec(text)?.[0], expected));
export const paths = eachOf(/^\/.*/, 'an absolute path');
export const directives = eachOf(/^\w+$/, "a directive's name, such as view");
export const recordType = reader(types.parse, 'a record type, such as A or SRV');
export const rcode = oneOf(rcodes.names, rcodes.parse);
export const flag = reader((text) => {
  if (/^(1|t|true|yes|on)$/i.test(text)) return true;
  return /^(0|f|false|no|off)$/i.test(text) ? false : undefined;
}, 'true or false');

export function whole(min: number, max: number): Reader<number> {
  return reader((text) => parseWhole(text, min, max), `a whole number from ${min} to ${max}`);
}

export function choice<Choice extends string>(choices: readonly Choice[]): Reader<Choice> {
  return oneOf(choices, (text) => choices.find((known) => known === text.toLowerCase()));
}

const format = choice(['json', 'text']);
export const isJsonFormat = Object.assign((text: string) => format(text) === 'json', { choices: format.choices });

const between = (min: number, max: number, value: number | undefined): number | undefined =>
  value !== undefined && value >= min && value <= max ? value : undefined;

export function duration(minMs: number, maxMs: number): Reader<number> {
  const expected = `a duration from ${minMs}ms to ${maxMs / 1000}s, with its unit`;
  return reader((text) => between(minMs, maxMs, parseDuration(text)), expected);
}

/** Reads a duration before now, or a time with its zone, as a time by the wall clock. */
export const since = reader((text) => {
  const ago = parseDuration(text.replace(/^(\d+)d$/, (_, days) => `${24 * days}h`));
  if (ago !== undefined) return Math.max(Date.now() - ago, 0);
  return /^\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:?\d\d)$/i.test(text)
    ? between(0, Date.now(), Date.parse(text))
    : undefined;
}, 'a duration such as 90m, or a past time with its zone, such as 2026-03-01T14:00:00Z');

/** The minimum size is above that of the largest entry, so that any answer can be stored. */
export const cacheSize = reader(
  (text) => between(2 ** 17, 2 ** 30, parseSize(text)),
  'a size from 128Ki to 1Gi, such as 32Mi',
);
