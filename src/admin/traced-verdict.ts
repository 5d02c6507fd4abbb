import { printable } from '../base/text.js';
import type { Filter } from '../config/filters.js';
import { placeOfPart } from '../config/places.js';
import type { Verdict } from '../wire/verdict.js';

/** A filter's reason to deny a query, with the line that decides it. */
export interface TracedVerdict extends Omit<Verdict, 'entry'> {
  readonly place: string | undefined;
}

/** @param filters The filters as they were last read, which know where their lines stand now. */
export function traceVerdict({ entry, ...verdict }: Verdict, filters: readonly Filter[] = []): TracedVerdict {
  if (entry?.file !== undefined) return { ...verdict, place: printable(`${entry.file}:${entry.position}`) };
  const filter = filters.find((each) => each.name === verdict.filter && each[verdict.key]);
  return { ...verdict, place: placeOfPart(entry ? filter?.deny?.written[entry.position - 1] : filter?.[verdict.key]) };
}
