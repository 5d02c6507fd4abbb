import type * as Yaml from 'js-yaml';
import { messageOf } from './errors.js';
import { require } from './package.js';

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

/** Copying from a web page or an editor leaves these marks, which the parser's own message does not name. */
const LEFTOVERS = [
  [/^```/, 'a Markdown fence (```) is left in the file'],
  [/^\s*\/\//, 'a comment starts with "#", not with "//"'],
  [/^[ -]*(?:[\w./-]+:)?\u00a0/, 'it has no-break spaces in place of plain ones'],
] as const;

function findLeftover(text: string): YamlFault | undefined {
  for (const [line, content] of text.split('\n').entries())
    for (const [pattern, reason] of LEFTOVERS) if (pattern.test(content)) return new YamlFault(line, reason);
  return undefined;
}

/** Returns the documents that are not empty. Throws a YamlFault. */
export function parseYaml(text: string): unknown[] {
  const yaml: typeof Yaml = require('js-yaml');
  let documents: unknown[];
  try {
    documents = yaml.loadAll(text).filter((document) => document !== null && document !== undefined);
  } catch (error) {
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
