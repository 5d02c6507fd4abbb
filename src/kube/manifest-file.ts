import { OperatorError } from '../base/errors.js';
import { readText } from '../base/files.js';
import { flatten, type ManifestObject } from '../base/manifest.js';
import { MIB } from '../base/units.js';
import { parseYaml, YamlFault } from '../base/yaml.js';

export const MAX_MANIFEST_BYTES = 256 * MIB;

const FIX = 'Fix: write it as "kubectl get -o yaml" does';

export class ManifestSyntaxError extends OperatorError {
  constructor(
    place: string,
    readonly reason: string,
  ) {
    super(`${place}: error: not valid YAML or JSON: ${reason}. ${FIX}`);
  }
}

export const holdsNoObject = (path: string): OperatorError =>
  new OperatorError(`${path}:1: error: it holds no Kubernetes object. ${FIX}`);

/** JSON is tried first because it parses many times faster. Several JSON documents may follow each other, as from jq. */
export function parseDocuments(text: string, path: string, lineOf = (line: number) => line): unknown[] {
  if (/^\s*[{[]/.test(text)) {
    for (const candidate of [() => [JSON.parse(text)], () => JSON.parse(`[${text.replace(/\}\s*\n(?=\{)/g, '},')}]`)]) {
      try {
        return candidate();
      } catch {
        // YAML reads more, and names the line of a fault.
      }
    }
  }
  try {
    return parseYaml(text);
  } catch (error) {
    if (!(error instanceof YamlFault)) throw error;
    throw new ManifestSyntaxError(`${path}:${lineOf(error.line) + 1}`, error.message);
  }
}

export function readManifestFile(path: string): ManifestObject[] {
  const documents = parseDocuments(readText(path, MAX_MANIFEST_BYTES), path);
  const objects = documents.flatMap((document) => flatten(document));
  if (documents.length === 0 || (objects.length > 0 && objects.every(({ kind }) => kind === '')))
    throw holdsNoObject(path);
  return objects;
}
