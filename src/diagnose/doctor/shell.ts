// The commands in a fix are for a POSIX shell. They still work when every line is indented, as a report prints them.

export const shellWord = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** A command of this width fits 80 columns below a finding. */
const PASTE_WIDTH = 69;

/** Gives a command in lines that end with a backslash. A word is never split. */
export function commandLine(...words: readonly string[]): string {
  const lines: string[] = [];
  for (const word of words.map(shellWord)) {
    const last = lines.length - 1;
    if (lines[last]?.length + word.length < PASTE_WIDTH) lines[last] += ` ${word}`;
    else lines.push(last < 0 ? word : `  ${word}`);
  }
  return lines.join(' \\\n');
}
