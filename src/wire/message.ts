import type { Bytes } from './bytes.js';
import type { Name } from './name.js';

export interface Question {
  readonly name: Name;
  readonly type: number;
  readonly class: number;
}

/** A record whose data is passed through untouched, except that names in it are uncompressed. */
export interface ResourceRecord extends Question {
  readonly ttl: number;
  readonly data: Bytes;
}

export interface Sections {
  readonly answers: readonly ResourceRecord[];
  readonly authority: readonly ResourceRecord[];
  readonly additional: readonly ResourceRecord[];
}

export interface Message extends Sections {
  readonly id: number;
  /** The header's second word, with the low bits of the rcode. */
  readonly flags: number;
  readonly question: Question | undefined;
  /** The OPT record, which is not among `additional`. */
  readonly opt?: ResourceRecord | undefined;
}
