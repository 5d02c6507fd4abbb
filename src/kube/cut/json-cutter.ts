import type { Cutter, Piece } from './piece.js';

const [QUOTE, BACKSLASH, COMMA, NEWLINE, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] =
  Buffer.from('"\\,\n[]{}');

/** Cuts JSON documents apart, and takes the items out of each that is a Kubernetes list or an array. */
export class JsonCutter implements Cutter {
  private envelope = '';
  private items = '';
  private depth = 0;
  /** The depth of the list whose items are being read, or 0. */
  private itemsDepth = 0;
  private isInString = false;
  private isEscaped = false;
  private line = 0;
  /** Where the document and the pending items start, and the lines that were taken out of the document. */
  private lines = { document: 0, items: 0, gapStart: 0, gapEnd: 0 };

  get pendingBytes(): number {
    return this.envelope.length + this.items.length;
  }

  push(chunk: string): Piece[] {
    const pieces: Piece[] = [];
    let { isInString, isEscaped } = this;
    let start = 0;
    let lastComma = -1;
    let lineOfComma = 0;
    for (let at = 0; at < chunk.length; at++) {
      const code = chunk.charCodeAt(at);
      if (isInString) {
        isInString = isEscaped || code !== QUOTE;
        isEscaped = !isEscaped && code === BACKSLASH;
      } else if (code === QUOTE) isInString = true;
      else if (code === NEWLINE) this.line++;
      else if (code === COMMA) {
        if (this.depth !== this.itemsDepth || this.depth === 0) continue;
        lastComma = at;
        lineOfComma = this.line;
      } else if (code === OPEN_ARRAY || code === OPEN_OBJECT) {
        if (++this.depth > 2 || this.itemsDepth > 0 || code === OPEN_OBJECT) continue;
        this.envelope += chunk.slice(start, at + 1);
        start = at + 1;
        if (this.depth === 2 && !/"items"\s*:\s*\[$/.test(this.envelope.slice(-64))) continue;
        this.itemsDepth = this.depth;
        this.lines.items = this.lines.gapStart = this.line;
      } else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) {
        if (this.depth === this.itemsDepth && this.depth > 0) {
          pieces.push(this.takeItems(chunk.slice(start, at), this.line));
          [this.itemsDepth, this.lines.gapEnd, start, lastComma] = [0, this.line, at, -1];
        }
        if (--this.depth > 0) continue;
        pieces.push(this.takeDocument(chunk.slice(start, at + 1)));
        start = at + 1;
      }
    }
    if (lastComma >= 0) {
      pieces.push(this.takeItems(chunk.slice(start, lastComma), lineOfComma));
      start = lastComma + 1;
    }
    if (this.itemsDepth > 0) this.items += chunk.slice(start);
    else this.envelope += chunk.slice(start);
    Object.assign(this, { isInString, isEscaped });
    return pieces;
  }

  /** What is left over was cut short, so it will not parse. */
  end(): Piece[] {
    const { envelope: text, line } = this;
    return text.trim() === '' ? [] : [{ text, lineOf: () => line }];
  }

  private takeItems(rest: string, nextLine: number): Piece {
    const first = this.lines.items;
    const piece = { text: `[${this.items}${rest}]`, envelope: this.envelope, lineOf: (line: number) => first + line };
    this.items = '';
    this.lines.items = nextLine;
    return piece;
  }

  private takeDocument(rest: string): Piece {
    const { document, gapStart, gapEnd } = this.lines;
    const text = this.envelope + rest;
    this.envelope = '';
    this.depth = 0;
    this.lines = { document: this.line, items: 0, gapStart: 0, gapEnd: 0 };
    return { text, lineOf: (line) => document + line + (document + line > gapStart ? gapEnd - gapStart : 0) };
  }
}
