import { failure } from '../wire/answer.js';
import { Rcode } from '../wire/protocol.js';
import type { Resolver, Stage } from './stage.js';

/** The order of CoreDNS 1.14.7. Configuration switches stages on; it never reorders them. */
export const STAGE_ORDER = [
  'rewrite',
  'autopath',
  'cache',
  'template',
  'hosts',
  'kubernetes',
  'localDenial',
  'forward',
  'whoami',
] as const;

export type ZoneStages = Record<(typeof STAGE_ORDER)[number], readonly Stage[]>;

const nobodyAnswers: Resolver = () => failure(Rcode.SERVFAIL, '', 'no stage of this zone answers the name');

export function assemble(stages: Partial<ZoneStages>): Resolver {
  return STAGE_ORDER.flatMap((name) => stages[name] ?? []).reduceRight((next, stage) => stage(next), nobodyAnswers);
}
