import type * as Yaml from 'js-yaml';
import { messageOf } from './errors.js';
import { require } from './package.js';
import { FENCE_LEFT } from './text.js';
import { kubectlSchema } from './yaml-schema.js';

/** The message never quotes the file, which may hold secrets. */
export class YamlFault extends Error {
  constructor(
    /** The first line is 0. */
    readonly line: number,
    reason: string,
  ) {
    super(reason);
  }
}

const TEMPLATE = 'it holds a template in {{ }}, which must be rendered first';

/** Copying from a web page or an editor leaves these marks, which the parser's own message does not name. */
const LEFTOVERS = [
  [/^```/, FENCE_LEFT],
  [/^\s*\{\{-? (if|range|with|include)\b/, TEMPLATE],
  [/^\s*\/\//, 'a comment starts with "#", not with "//"'],
  [/^[ -]*(?:[\w./-]+:)?\u00a0/, 'it has no-break spaces in place of plain ones'],
] as const;

function findLeftover(text: string): YamlFault | undefined {
  for (const [line, content] of text.split('\n').entries())
    for (const [pattern, reason] of LEFTOVERS) if (pattern.test(content)) return new YamlFault(line, reason);
  return undefined;
}

/** A template action parses as a mapping whose key is another mapping, which the library turns into this text. */
function refuseTemplate(event: Yaml.EventType, { result, line }: Yaml.State): void {
  if (event === 'close' && typeof result === 'object' && Object.hasOwn(result ?? {}, '[object Object]'))
    throw new YamlFault(line, TEMPLATE);
}

let schema: Yaml.Schema | undefined;

/** Returns the documents that are not empty, with the values that kubectl reads. Throws a YamlFault. */
export function parseYaml(text: string, { lastKeyWins = false } = {}): unknown[] {
  const yaml: typeof Yaml = require('js-yaml');
  schema ??= kubectlSchema(yaml);
  const options = { schema, json: lastKeyWins, listener: text.includes('{{') ? refuseTemplate : undefined };
  let documents: unknown[];
  try {
    documents = yaml.loadAll(text, null, options).filter((document) => document !== null && document !== undefined);
  } catch (error) {
    if (error instanceof YamlFault) throw error;
    const isLocated = error instanceof yaml.YAMLException;
    throw (
      findLeftover(text) ??
      (isLocated ? new YamlFault(error.mark?.line ?? 0, error.reason) : new YamlFault(0, messageOf(error)))
    );
  }
  // Lines that are indented with no-break spaces are valid YAML, but each becomes a key at the top.
  const isFlattened = documents.some(
    (document) => typeof document === 'object' && Object.keys(document ?? {}).some((key) => key.startsWith('\u00a0')),
  );
  const fault = isFlattened && findLeftover(text);
  if (fault) throw fault;
  return documents;
}

export function formatYaml(value: unknown): string {
  const yaml: typeof Yaml = require('js-yaml');
  return yaml.dump(value, { lineWidth: -1 });
}
