import { pauseIfDue } from '../../base/slices.js';
import { read16 } from '../../wire/bytes.js';
import type { Question } from '../../wire/message.js';
import { readName } from '../../wire/name.js';
import { CLASS_IN, HEADER_BYTES, isConclusive, RCODE_MASK } from '../../wire/protocol.js';
import type { CacheStore } from './store.js';

/** Yields the questions that the cache holds an answer or a denial for, roughly the latest first. */
export async function* recentQuestions(store: CacheStore): AsyncGenerator<Question> {
  for (const group of (await store.byAge()).reverse()) {
    for (const { wire } of group.reverse()) {
      const { name, end } = readName(wire, HEADER_BYTES);
      if (isConclusive(read16(wire, 2) & RCODE_MASK)) yield { name, type: read16(wire, end), class: CLASS_IN };
      await pauseIfDue();
    }
  }
}
