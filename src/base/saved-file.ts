import { createHash } from 'node:crypto';
import { type FileHandle, mkdir, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import { codeOf } from './errors.js';
import { parseJson } from './fields.js';
import { randomToken } from './random.js';
import { pauseIfDue } from './slices.js';
import { TEMPORARY_ENDING } from './state-files.js';
import { LineReader } from './text.js';
import { KIB, MIB } from './units.js';

// Every file in the state directory has this form: a JSON header line, one JSON line for each item, and a last line
// with the SHA-256 of all that came before.

export interface SavedFormat {
  readonly kind: string;
  /** We write this version, and read every earlier one too. */
  readonly version: number;
}

interface Header {
  readonly version: number;
  /** The time is by the wall clock, in milliseconds. */
  readonly savedAt: number;
}

interface Saved<T> extends Header {
  readonly items: T[];
}

/** Serialising this much takes about 0.1 ms. At 64 KiB a save doubled the p99. */
const STEP_BYTES = 4 * KIB;
const WRITE_BYTES = 64 * KIB;
const MAX_LINE_BYTES = 16 * MIB;
const CHECKSUM_PREFIX = 'sha256:';
const ABANDONED_AFTER_MS = 60_000;

/** Replaces the file atomically: a reader, even after a power cut, sees the old one or the new one. */
export async function save(
  path: string,
  format: SavedFormat,
  savedAt: number,
  items: Iterable<unknown>,
): Promise<void> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await removeAbandoned(path);
  const temporary = `${path}.${randomToken()}.tmp`;
  const file = await open(temporary, 'wx', 0o600);
  try {
    const checksum = createHash('sha256');
    let lines = `${JSON.stringify({ neardns: format.kind, version: format.version, savedAt })}\n`;
    let unwritten = '';
    for (const item of items) {
      lines += `${JSON.stringify(item)}\n`;
      if (lines.length < STEP_BYTES) continue;
      checksum.update(lines);
      unwritten += lines;
      lines = '';
      if (unwritten.length < WRITE_BYTES) await pauseIfDue();
      else {
        await file.appendFile(unwritten);
        unwritten = '';
      }
    }
    await file.appendFile(`${unwritten}${lines}${CHECKSUM_PREFIX}${checksum.update(lines).digest('hex')}\n`);
    await file.datasync();
    await rename(temporary, path);
  } finally {
    await file.close();
    await rm(temporary, { force: true });
  }
}

/** A process killed while saving leaves its temporary file. A recent one may belong to an overlapping agent. */
async function removeAbandoned(path: string): Promise<void> {
  for (const name of await readdir(dirname(path))) {
    if (!TEMPORARY_ENDING.test(name) || name.replace(TEMPORARY_ENDING, '') !== basename(path)) continue;
    const leftover = join(dirname(path), name);
    const info = await stat(leftover).catch(() => undefined);
    if (info && Date.now() - info.mtimeMs > ABANDONED_AFTER_MS) await rm(leftover, { force: true });
  }
}

async function* linesOf(file: FileHandle): AsyncGenerator<string[]> {
  const reader = new LineReader();
  const decoder = new StringDecoder();
  const buffer = Buffer.allocUnsafe(WRITE_BYTES);
  // A stream that is left early would close the file, which is read twice.
  for (let position = 0; ; ) {
    const { bytesRead } = await file.read(buffer, 0, buffer.length, position);
    if (bytesRead === 0) break;
    position += bytesRead;
    const lines = reader.push(decoder.write(buffer.subarray(0, bytesRead)));
    if (reader.rest.length > MAX_LINE_BYTES) throw new Error('it holds an overlong line');
    yield lines;
  }
  if (reader.rest !== '') throw new Error('it is cut short');
}

function parseLine(line: string): unknown {
  const value = parseJson(line);
  if (value === undefined) throw new Error('it is damaged');
  return value;
}

function readHeader(line: string, format: SavedFormat): Header {
  const header: Record<string, unknown> = Object(parseLine(line));
  if (header.neardns !== format.kind || typeof header.savedAt !== 'number') {
    throw new Error(`it is not a neardns ${format.kind} file`);
  }
  if (typeof header.version !== 'number' || header.version > format.version) {
    throw new Error(`its format version is ${header.version}, and this release reads up to ${format.version}`);
  }
  return { version: header.version, savedAt: header.savedAt };
}

/** Reads the lines once, for their checksum, and keeps none of them. */
async function verify(file: FileHandle, format: SavedFormat): Promise<Header> {
  const checksum = createHash('sha256');
  let header: Header | undefined;
  for await (const lines of linesOf(file)) {
    for (const line of lines) {
      if (header && line.startsWith(CHECKSUM_PREFIX)) {
        if (line !== CHECKSUM_PREFIX + checksum.digest('hex')) throw new Error('its checksum is wrong');
        return header;
      }
      checksum.update(`${line}\n`);
      header ??= readHeader(line, format);
    }
  }
  throw new Error('it is cut short');
}

async function* itemsOf(file: FileHandle): AsyncGenerator<unknown[]> {
  let first = 1;
  for await (const lines of linesOf(file)) {
    const end = lines.findIndex((line) => line.startsWith(CHECKSUM_PREFIX));
    yield lines.slice(first, end < 0 ? undefined : end).map(parseLine);
    if (end >= 0) return;
    if (lines.length > 0) first = 0;
  }
}

/**
 * Gives `read` the items of an undamaged file a batch at a time, so that a large one is never held whole. Returns
 * undefined if there is no file, and throws if it is damaged.
 */
export async function restore<Result>(
  path: string,
  format: SavedFormat,
  read: (header: Header, batches: AsyncIterable<unknown[]>) => Promise<Result>,
): Promise<Result | undefined> {
  let file: FileHandle;
  try {
    file = await open(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
  try {
    return await read(await verify(file, format), itemsOf(file));
  } finally {
    await file.close();
  }
}

/** Returns the whole of a small file. `revive` must throw for a bad item. */
export function load<T>(
  path: string,
  format: SavedFormat,
  revive: (item: unknown) => T,
): Promise<Saved<T> | undefined> {
  return restore(path, format, async (header, batches) => {
    const items: T[] = [];
    for await (const batch of batches) for (const item of batch) items.push(revive(item));
    return { ...header, items };
  });
}
