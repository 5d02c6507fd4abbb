import { LRUCache } from 'lru-cache';
import { MIB } from '../../base/units.js';
import type { Lookup } from '../../cluster/engine.js';
import type { StampTable } from '../../cluster/subjects.js';
import { type Answer, copyAnswer } from '../../wire/answer.js';
import { Type } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import { stampsHold } from '../cache/freshness.js';

/** A smaller answer is built for each query, which costs little more than finding it here. */
export const MIN_LARGE_RECORDS = 32;
const MAX_BYTES = 8 * MIB;
/** SRV records cannot be rotated once they are encoded, so this many orders of them are kept. */
const SRV_ORDERS = 4;
/** Records differ in size, so one message may hold a few less than another. */
const PAGE_OVERLAP = 1.2;

interface Built {
  /** Each page begins at another endpoint. All but the first are built when their turn comes. */
  readonly pages: (Answer | undefined)[];
  readonly first: Answer;
  turn: number;
}

const keyOf = (query: Query): string => `${query.type} ${query.spelledName}`;

/**
 * The answers for large Services, built once for each state of the Service. If the endpoints do not fit in one
 * message, queries get one page of them after another.
 */
export class LargeAnswers {
  private readonly built = new LRUCache<string, Built>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ first, pages }) => Math.min(first.wire.length * pages.length, MAX_BYTES),
  });

  constructor(
    private readonly digests: StampTable,
    private readonly rotate: boolean,
    /** `start` is the share of the endpoints that come before the first one to give, from 0 to 1. */
    private readonly build: (query: Query, zone: string, start: number) => Answer,
  ) {}

  find(query: Query, zone: string): Answer | undefined {
    const built = this.built.size > 0 ? this.built.get(keyOf(query)) : undefined;
    if (!built) return undefined;
    if (stampsHold(built.first.stamps ?? [], this.digests)) return this.nextPage(built, query, zone);
    this.built.delete(keyOf(query));
    return undefined;
  }

  /** Keeps an answer that starts at the first endpoint, and returns the one to give now. */
  keep(query: Query, zone: string, lookup: Lookup, first: Answer): Answer {
    const isWhole = first.answerCount === lookup.answers.length && !lookup.isCut;
    const needed = isWhole ? 1 : Math.ceil((PAGE_OVERLAP * lookup.candidates) / Math.max(first.answerCount, 1));
    const length = Math.max(needed, this.rotate && query.type === Type.SRV ? SRV_ORDERS : 1);
    // A Service that changes between any two queries would otherwise only ever give its first page.
    const turn = isWhole ? 0 : (lookup.stamps.at(-1)?.digest ?? 0);
    const built = { first, turn, pages: Array.from({ length }, (_, page) => (page === 0 ? first : undefined)) };
    this.built.set(keyOf(query), built);
    return this.nextPage(built, query, zone);
  }

  private nextPage(built: Built, query: Query, zone: string): Answer {
    const { pages } = built;
    const page = built.turn++ % pages.length;
    pages[page] ??= this.build(query, zone, page / pages.length);
    // Later stages may change the answer that they are given.
    return copyAnswer(pages[page]);
  }
}
