import { MIB } from '../base/units.js';
import { JsonCutter } from './cut/json-cutter.js';
import { MAX_PIECE_BYTES } from './cut/piece.js';

/** Parses the JSON of a Kubernetes list as it arrives. The server's cache sends a whole list in one reply. */
export class ListReader {
  private readonly cutter = new JsonCutter();
  private documents = '';

  /** Returns the items that this chunk completes. */
  push(chunk: string): unknown[] {
    const pieces = this.cutter.push(chunk);
    for (const { text, envelope } of pieces) if (envelope === undefined) this.documents += text;
    if (this.cutter.pendingBytes + this.documents.length > MAX_PIECE_BYTES)
      throw new Error(`the reply holds an object of over ${MAX_PIECE_BYTES / MIB} MiB`);
    return pieces.flatMap(({ text, envelope }) => (envelope === undefined ? [] : JSON.parse(text)));
  }

  /** Returns the list with its items left out. Throws if the text was cut short. */
  end(): unknown {
    return JSON.parse(this.documents + (this.cutter.end().at(0)?.text ?? ''));
  }
}
