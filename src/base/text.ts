/** Decodes a file as editors save it: UTF-8 or UTF-16, with or without a byte-order mark, any line ending. */
export function decodeText(bytes: Buffer): string {
  const even = bytes.subarray(0, bytes.length & ~1);
  const littleEndian = (bytes[0] === 0xff && bytes[1] === 0xfe) || (bytes[0] !== 0 && bytes[1] === 0);
  const bigEndian = (bytes[0] === 0xfe && bytes[1] === 0xff) || (bytes[0] === 0 && bytes[1] > 0);
  let text: string;
  if (littleEndian) text = even.toString('utf16le');
  else if (bigEndian) text = Buffer.from(even).swap16().toString('utf16le');
  else text = bytes.toString('utf8');
  return text.replace(/^\uFEFF+/, '').replace(/\r+\n?/g, '\n');
}

/** Escapes whatever could forge a log line or drive a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.codePointAt(0)?.toString(16)}}`);
}

const MAX_QUOTED_LENGTH = 80;

/** A user's text, made safe and short enough for a message. */
export function quote(text: string): string {
  return `"${printable(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}...` : text)}"`;
}

function editDistance(left: string, right: string): number {
  let row = Array.from({ length: right.length + 1 }, (_, index) => index);
  for (let i = 0; i < left.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < right.length; j++) {
      next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (left[i] === right[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[right.length];
}

/** The choice that `word` is most likely a misspelling of. */
export function closest(word: string, choices: readonly string[]): string | undefined {
  const typed = word.slice(0, MAX_QUOTED_LENGTH).toLowerCase();
  const [best] = choices
    .map((choice) => ({ choice, distance: editDistance(typed, choice.toLowerCase()) }))
    .sort((a, b) => a.distance - b.distance);
  return best && best.distance <= Math.max(2, typed.length / 3) ? best.choice : undefined;
}

/** The fix for a word that is not among the choices. */
export function suggest(word: string, choices: readonly string[]): string {
  const match = closest(word, choices);
  const all = `one of: ${choices.join(', ')}`;
  return match ? `did you mean "${match}"? Use ${all}` : `use ${all}`;
}

export function plural(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`;
}
