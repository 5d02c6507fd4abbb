import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { codeOf, messageOf, OperatorError } from './errors.js';
import { decodeText } from './text.js';
import { KIB, MIB } from './units.js';

const REASONS = new Map([
  ['ENOENT', 'no such file'],
  ['ENOTDIR', 'no such file'],
  ['EACCES', 'permission denied'],
  ['EISDIR', 'it is a directory'],
]);

export class UnreadableFile extends OperatorError {
  constructor(
    readonly path: string,
    readonly reason: string,
  ) {
    super(`cannot read ${path}: ${reason}`);
  }

  get missing(): boolean {
    return this.reason === REASONS.get('ENOENT');
  }
}

/** Reads a text file of bounded size, whatever its encoding. The bound holds for pipes and devices too. */
export function readText(path: string, maxBytes: number): string {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, constants.O_RDONLY);
    const chunkSize = Math.min(maxBytes, fstatSync(descriptor).size || 64 * KIB) + 1;
    const chunks: Buffer[] = [];
    for (let total = 0; total <= maxBytes; ) {
      const chunk = Buffer.allocUnsafe(chunkSize);
      const length = readSync(descriptor, chunk);
      if (length === 0) return decodeText(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks));
      chunks.push(chunk.subarray(0, length));
      total += length;
    }
    throw new Error(`it is larger than the limit of ${maxBytes / MIB} MiB`);
  } catch (error) {
    throw new UnreadableFile(path, REASONS.get(codeOf(error) ?? '') ?? messageOf(error));
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
