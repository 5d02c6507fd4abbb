import { TextDecoder } from 'node:util';
import leven from 'leven';

/** A file of any format may have this fault when it was copied from a web page. */
export const FENCE_LEFT = 'a Markdown fence (```) is left in the file';

/** A file is UTF-8 unless its byte-order mark says UTF-16. */
function decoderFor([first, second]: Buffer): TextDecoder {
  if (first === 0xff && second === 0xfe) return new TextDecoder('utf-16le');
  return new TextDecoder(first === 0xfe && second === 0xff ? 'utf-16be' : 'utf-8');
}

const withoutMark = (text: string): string => text.replace(/^\uFEFF+/, '');
const withPlainNewlines = (text: string): string => text.replace(/\r+\n?/g, '\n');

/** Decodes a file as editors save it, with any line ending. */
export function decodeText(bytes: Buffer): string {
  return withPlainNewlines(withoutMark(decoderFor(bytes).decode(bytes)));
}

/** Does what `decodeText` does, for one chunk of a file after another. */
export async function* decodePieces(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let decoder: TextDecoder | undefined;
  let heldBack = '';
  for await (const chunk of chunks) {
    const isFirst = !decoder;
    decoder ??= decoderFor(chunk);
    const text = heldBack + decoder.decode(chunk, { stream: true });
    // The next chunk may hold the rest of a line ending.
    heldBack = text.endsWith('\r') ? '\r' : '';
    const piece = withPlainNewlines(isFirst ? withoutMark(text) : text);
    yield heldBack ? piece.slice(0, -1) : piece;
  }
  yield withPlainNewlines(heldBack + (decoder?.decode() ?? ''));
}

export class LineReader {
  rest = '';

  push(piece: string): string[] {
    const lines = piece.split('\n');
    lines[0] = this.rest + lines[0];
    this.rest = lines.pop() ?? '';
    return lines;
  }
}

/** Escapes whatever could forge a log line or drive a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);
}

/** JSON.stringify leaves some control characters raw, so they are escaped here. */
export function jsonText(value: unknown, indent?: number): string {
  const asEscape = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value, undefined, indent).replace(/[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g, asEscape);
}

const MAX_QUOTED_LENGTH = 80;

/** Quotes a user's text, and makes it safe and short enough for a message. */
export function quote(text: string): string {
  return `"${printable(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}...` : text)}"`;
}

/** Returns the choice that `word` is most likely a misspelling of. */
export function closest(word: string, choices: readonly string[]): string | undefined {
  const typed = word.slice(0, MAX_QUOTED_LENGTH).toLowerCase();
  const [best] = choices
    .map((choice) => ({ choice, distance: leven(typed, choice.toLowerCase()) }))
    .sort((a, b) => a.distance - b.distance);
  return best && best.distance <= Math.max(2, typed.length / 3) ? best.choice : undefined;
}

/** Whether a key is so near a field's name that it can only have been meant for it. `closest` is more generous. */
export function isSlipOf(key: string, name: string): boolean {
  const typed = key.toLowerCase().replace(/[-_]/g, '');
  const allowed = name.length >= 8 ? 2 : 1;
  return Math.abs(typed.length - name.length) <= 2 && leven(typed, name.toLowerCase()) <= allowed;
}

/** Tells the user what to write instead of a word that is not among the choices. */
export function suggest(word: string, choices: readonly string[]): string {
  const match = closest(word, choices);
  const all = `one of: ${choices.join(', ')}`;
  return match ? `did you mean "${match}"? Use ${all}` : `use ${all}`;
}

export function plural(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`;
}

/** Gives a length of time in its two largest units, as in `2h5m`. */
export function describeSpan(ms: number): string {
  if (ms < 9950) return `${Number((Math.max(ms, 0) / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const parts = [`${Math.floor(seconds / 3600)}h`, `${Math.floor(seconds / 60) % 60}m`, `${seconds % 60}s`];
  return (seconds < 3600 ? parts.slice(1) : parts.slice(0, 2)).filter((part) => !part.startsWith('0')).join('');
}

export function listSome(names: readonly string[], limit: number): string {
  return `${names.slice(0, limit).join(', ')}${names.length > limit ? ` and ${names.length - limit} more` : ''}`;
}

/** Yields the lines of a text that was read in pieces, each with its number. */
export function* numberedLines(pieces: readonly string[]): Generator<[line: string, number: number]> {
  const reader = new LineReader();
  let number = 0;
  for (const piece of [...pieces, '\n']) for (const line of reader.push(piece)) yield [line, ++number];
}
