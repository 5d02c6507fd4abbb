import { createHash } from 'node:crypto';
import { type FileHandle, mkdir, open, readdir, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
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

export interface Saved<T> extends Header {
  readonly items: T[];
}

/** Serialising this much takes about 0.1 ms. At 64 KiB a save doubled the p99. */
const STEP_BYTES = 4 * KIB;
const WRITE_BYTES = 64 * KIB;
const MAX_LINE_BYTES = 16 * MIB;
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
    await file.appendFile(`${unwritten}${lines}sha256:${checksum.update(lines).digest('hex')}\n`);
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
  for await (const chunk of file.createReadStream({ encoding: 'utf8', autoClose: false })) {
    const lines = reader.push(chunk);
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

/** The whole file, or undefined if there is none. Throws if any of it is damaged, as `revive` must for a bad item. */
export async function load<T>(
  path: string,
  format: SavedFormat,
  revive: (item: unknown) => T,
): Promise<Saved<T> | undefined> {
  let file: FileHandle;
  try {
    file = await open(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
  try {
    const checksum = createHash('sha256');
    const items: T[] = [];
    let header: Header | undefined;
    for await (const lines of linesOf(file)) {
      for (const line of lines) {
        if (header && line.startsWith('sha256:')) {
          if (line !== `sha256:${checksum.digest('hex')}`) throw new Error('its checksum is wrong');
          return { ...header, items };
        }
        checksum.update(`${line}\n`);
        if (header) items.push(revive(parseLine(line)));
        else header = readHeader(line, format);
      }
    }
    throw new Error('it is cut short');
  } finally {
    await file.close();
  }
}
