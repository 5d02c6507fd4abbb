import type * as Yaml from 'js-yaml';
import { messageOf, OperatorError } from '../base/errors.js';
import { readText } from '../base/files.js';
import { require } from '../base/package.js';
import { MIB } from '../base/units.js';
import { isFields } from './slim.js';

export const MAX_MANIFEST_BYTES = 256 * MIB;

export interface ManifestObject {
  readonly kind: string;
  readonly value: unknown;
}

/** JSON is tried first because it parses many times faster. Several JSON documents may follow each other, as from jq. */
function parseDocuments(text: string, path: string): unknown[] {
  if (/^\s*[{[]/.test(text)) {
    for (const candidate of [() => [JSON.parse(text)], () => JSON.parse(`[${text.replace(/\}\s*\n(?=\{)/g, '},')}]`)]) {
      try {
        return candidate();
      } catch {
        // YAML reads more, and names the line of a fault.
      }
    }
  }
  const yaml: typeof Yaml = require('js-yaml');
  try {
    return yaml.loadAll(text.replace(/^\s*\/\/.*$/gm, (comment) => comment.replace('//', '#')));
  } catch (error) {
    const [line, reason] =
      error instanceof yaml.YAMLException ? [(error.mark?.line ?? 0) + 1, error.reason] : [1, messageOf(error)];
    throw new OperatorError(
      `${path}:${line}: error: not valid YAML or JSON: ${reason}. Fix: write it as "kubectl get -o yaml" does`,
    );
  }
}

function flatten(value: unknown): ManifestObject[] {
  const kind = isFields(value) && typeof value.kind === 'string' ? value.kind : '';
  const items = isFields(value) && kind.endsWith('List') ? (value.items ?? []) : value;
  if (!Array.isArray(items)) return [{ kind, value }];
  // The API server leaves `kind` out of the items of a ServiceList. Lists do not nest.
  const itemKind = kind.replace(/List$/, '');
  return items.map((item) => ({
    kind: isFields(item) && typeof item.kind === 'string' ? item.kind : itemKind,
    value: item,
  }));
}

/** The Kubernetes objects in a YAML or JSON file: several documents, or lists. */
export function readManifestFile(path: string): ManifestObject[] {
  const documents = parseDocuments(readText(path, MAX_MANIFEST_BYTES), path).filter(
    (document) => document !== null && document !== undefined,
  );
  const objects = documents.flatMap((document) => flatten(document));
  if (documents.length === 0 || (objects.length > 0 && objects.every(({ kind }) => kind === ''))) {
    throw new OperatorError(
      `${path}:1: error: it holds no Kubernetes object. Fix: write it as "kubectl get -o yaml" does`,
    );
  }
  return objects;
}
