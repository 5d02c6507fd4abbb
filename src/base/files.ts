import { closeSync, constants, createReadStream, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { codeOf, messageOf, OperatorError } from './errors.js';
import { decodePieces, decodeText } from './text.js';
import { KIB, MIB } from './units.js';

export const MISSING_FILE = 'no such file';
/** This path stands for standard input. /dev/stdin would not do, because it cannot be opened when the input is a socket. */
export const STDIN = '<stdin>';

const REASONS = new Map([
  ['ENOENT', MISSING_FILE],
  ['ENOTDIR', MISSING_FILE],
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
    return this.reason === MISSING_FILE;
  }
}

/** Says in a few words why a file or a directory could not be read. */
export const reasonOf = (error: unknown): string =>
  error instanceof UnreadableFile ? error.reason : (REASONS.get(codeOf(error) ?? '') ?? messageOf(error));

const unreadable = (path: string, error: unknown): UnreadableFile => new UnreadableFile(path, reasonOf(error));
const tooLarge = (maxBytes: number): string => `it is larger than the limit of ${maxBytes / MIB} MiB`;

/** Every second byte of ASCII text in UTF-16 is zero. Without this error, each parser would report nonsense. */
function checked(text: string): string {
  if (!/^\0?[^\0]\0[^\0]\0/.test(text)) return text;
  throw new Error('it is UTF-16 without a byte-order mark; save it as UTF-8');
}

/** Returns 0 if the size cannot be learned. Reading the file then gives the reason. */
export function sizeOf(path: string): number {
  try {
    return statSync(path).size;
  } catch {
    return 0;
  }
}

/** Says so if `readText` would refuse the file for its size. The file is not read. */
export function sizeFault(path: string, maxBytes: number): string | undefined {
  return sizeOf(path) > maxBytes ? tooLarge(maxBytes) : undefined;
}

function readToEnd(descriptor: number, maxBytes: number): string {
  const { size } = fstatSync(descriptor);
  if (size > maxBytes) throw new Error(tooLarge(maxBytes));
  const chunkSize = Math.min(maxBytes, size || 64 * KIB) + 1;
  const chunks: Buffer[] = [];
  for (let total = 0; total <= maxBytes; ) {
    const chunk = Buffer.allocUnsafe(chunkSize);
    const length = readSync(descriptor, chunk);
    if (length === 0) return checked(decodeText(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks)));
    chunks.push(chunk.subarray(0, length));
    total += length;
  }
  throw new Error(tooLarge(maxBytes));
}

/** Standard input can be read only once, so its text is kept for a second reader. */
let stdinText: string | undefined;

/** Reads a text file of bounded size. The bound holds for pipes and devices too. */
export function readText(path: string, maxBytes: number): string {
  let descriptor: number | undefined;
  try {
    if (path === STDIN) {
      stdinText ??= readToEnd(0, maxBytes);
      return stdinText;
    }
    descriptor = openSync(path, constants.O_RDONLY);
    return readToEnd(descriptor, maxBytes);
  } catch (error) {
    throw unreadable(path, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** Reads what `readText` does, in pieces of about 64 KiB. Neither a large file nor a slow disk then holds up queries. */
export async function* readPieces(path: string, maxBytes: number): AsyncGenerator<string> {
  try {
    if (sizeOf(path) > maxBytes) throw new Error(tooLarge(maxBytes));
    const chunks = createReadStream(path, { end: maxBytes, ...(path === STDIN && { fd: 0 }) });
    for await (const piece of decodePieces(chunks)) yield checked(piece);
    if (chunks.bytesRead > maxBytes) throw new Error(tooLarge(maxBytes));
  } catch (error) {
    throw unreadable(path, error);
  }
}
