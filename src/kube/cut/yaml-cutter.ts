import { LineReader } from '../../base/text.js';
import type { Cutter, Piece } from './piece.js';

class Lines {
  text = '';
  readonly numbers: number[] = [];

  add(line: string, number: number): void {
    this.text += `${line}\n`;
    this.numbers.push(number);
  }

  readonly lineOf = (line: number): number => this.numbers[Math.min(line, this.numbers.length - 1)];
}

/** Cuts YAML documents apart, and takes the items out of each that is a Kubernetes list in block style. */
export class YamlCutter implements Cutter {
  private readonly reader = new LineReader();
  private document = new Lines();
  private item: Lines | undefined;
  /** What the first line of each item starts with. */
  private marker: string | undefined;
  private number = -1;
  private pieces: Piece[] = [];

  get pendingBytes(): number {
    return this.reader.rest.length + this.document.text.length + (this.item?.text.length ?? 0);
  }

  push(chunk: string): Piece[] {
    for (const line of this.reader.push(chunk)) this.read(line);
    return this.pieces.splice(0);
  }

  end(): Piece[] {
    return this.push('\n---\n');
  }

  private read(line: string): void {
    this.number++;
    if (this.item) {
      const marker = /^ *-(?=\s|$)/.exec(line)?.[0];
      const isBlank = /^\s*(#|$)/.test(line);
      this.marker ??= marker;
      const startsItem = marker !== undefined && marker === this.marker;
      const endsList = !startsItem && !isBlank && (this.marker === undefined || /^\S/.test(line));
      if (startsItem || endsList) {
        const { text, lineOf } = this.item;
        this.pieces.push({ text, lineOf, envelope: this.document.text });
        this.item = endsList ? undefined : new Lines();
      }
    }
    if (/^---(\s|$)/.test(line)) {
      this.pieces.push(this.document);
      this.document = new Lines();
    }
    (this.item ?? this.document).add(line, this.number);
    if (this.item || !/^items:\s*(#.*)?$/.test(line)) return;
    this.item = new Lines();
    this.marker = undefined;
  }
}
