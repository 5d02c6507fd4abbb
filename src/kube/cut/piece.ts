import { MIB } from '../../base/units.js';

/** etcd refuses objects of more than 1.5 MiB by default. */
export const MAX_PIECE_BYTES = 16 * MIB;

/** A part of a large text that can be parsed by itself. */
export interface Piece {
  /** Either a sequence of some items of a list, or a document from which the items have been taken. */
  readonly text: string;
  /** Only a piece of items has an envelope, which is the text of their document as far as that has been read. */
  readonly envelope?: string;
  /** Gives the line of the whole text on which a line of the piece stands. Both count from 0. */
  lineOf(line: number): number;
}

/** Finds where objects end in a text that arrives in chunks, so that the text is never held or parsed whole. */
export interface Cutter {
  /** The cutter holds this much text that is in no piece yet. */
  readonly pendingBytes: number;
  /** Returns the pieces that this chunk completes. */
  push(chunk: string): Piece[];
  end(): Piece[];
}
