import { read16 } from './bytes.js';
import type { Message, Question, ResourceRecord } from './message.js';
import { isWithin, type Name } from './name.js';
import { Type } from './protocol.js';
import { targetOf } from './records.js';

const MAX_CHAIN_LENGTH = 32;

/** The part of an answer that is about one name of the CNAME chain. */
interface Link {
  /** The name's records, with their signatures and any DNAME that they were made from. */
  readonly records: readonly ResourceRecord[];
  /** The CNAME that leads on, unless it is itself what was asked for. */
  readonly alias: ResourceRecord | undefined;
  readonly hasAnswer: boolean;
}

/** A signature counts as the type that it signs. */
export const signedType = ({ type, data }: ResourceRecord): number => (type === Type.RRSIG ? read16(data, 0) : type);

const isOfType = (type: number, wanted: number): boolean => wanted === Type.ANY || type === wanted;

/** @param spelling Owners that differ only in letter case get one spelling, so that they are compressed and rotated. */
function linkOf(name: Name, wanted: number, answers: readonly ResourceRecord[], spelling?: Name): Link {
  const above: ResourceRecord[] = [];
  const owned: ResourceRecord[] = [];
  for (const record of answers) {
    const [owner, type] = [record.name.toLowerCase(), signedType(record)];
    if (type === Type.DNAME && owner !== name && isWithin(name, owner)) above.push(record);
    if (owner !== name || !(isOfType(type, wanted) || record.type === wanted || type === Type.CNAME)) continue;
    const spelled = spelling ?? owned.at(0)?.name ?? record.name;
    owned.push(record.name === spelled ? record : { ...record, name: spelled });
  }
  const alias = isOfType(Type.CNAME, wanted) ? undefined : owned.findLast(({ type }) => type === Type.CNAME);
  return { records: [...above, ...owned], alias, hasAnswer: owned.some(({ type }) => isOfType(type, wanted)) };
}

/** Follows the aliases from the question's name, until they end or come round again. */
export function followChain({ name, type }: Question, answers: readonly ResourceRecord[]): Link[] {
  const links: Link[] = [];
  const visited = new Set<Name>();
  for (let next = name.toLowerCase(); !visited.has(next) && links.length < MAX_CHAIN_LENGTH; ) {
    const link = linkOf(next, type, answers, links.length === 0 ? name : undefined);
    visited.add(next);
    links.push(link);
    if (link.alias) next = targetOf(link.alias).toLowerCase();
  }
  return links;
}

/** One DNAME may serve several links, and is given once. */
export const recordsOf = (links: readonly Link[]): ResourceRecord[] => [
  ...new Set(links.flatMap(({ records }) => records)),
];

/**
 * If the question's CNAME chain has the answer, the reply keeps only that chain, in order: some stub resolvers take any
 * address that they find, and others need the owners to form a chain. Any other reply stays as it came.
 */
export function withRelevantAnswers(message: Message, question: Question): Message {
  const { answers } = message;
  if (answers.every((record) => record.name === question.name && record.type === question.type)) return message;
  const links = followChain(question, answers);
  return links.at(-1)?.hasAnswer ? { ...message, answers: recordsOf(links) } : message;
}

/** The authority records that show what does not exist, for a denial or a wildcard. A validator needs them all. */
export const isProof = (record: ResourceRecord): boolean =>
  signedType(record) === Type.SOA || signedType(record) === Type.NSEC || signedType(record) === Type.NSEC3;
