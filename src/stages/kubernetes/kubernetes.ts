import type { Lookup, RecordEngine } from '../../cluster/engine.js';
import { clusterSoa } from '../../cluster/soa.js';
import type { RecordSource } from '../../cluster/source.js';
import type { KubernetesConfig } from '../../config/model.js';
import {
  type Answer,
  copyAnswer,
  failure,
  makeAnswer,
  mapAnswer,
  mapSections,
  remakeAnswer,
} from '../../wire/answer.js';
import { isWithinAny, longestZone } from '../../wire/name.js';
import { Flag, Rcode, Type } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import { nameRecord } from '../../wire/records.js';
import { nextTurn } from '../../wire/render.js';
import { joinStamps } from '../../wire/stamps.js';
import { followAlias } from '../alias.js';
import type { Resolver, Stage } from '../stage.js';
import { LargeAnswers, MIN_LARGE_RECORDS } from './large-answers.js';

export interface KubernetesOptions {
  readonly config: KubernetesConfig;
  readonly source: RecordSource;
  readonly engine: RecordEngine;
  readonly rotate: boolean;
  readonly lookUp: Resolver;
}

/**
 * Records that may be behind cannot vouch for a denial. It stays NXDOMAIN, since SERVFAIL would end musl's search and
 * so break outside names too.
 */
const UNSURE_DENIAL_TTL = 5;

const isLarge = ({ candidates, answers, stamps }: Lookup): boolean =>
  candidates >= MIN_LARGE_RECORDS && answers.length > 0 && stamps.length > 0;

function stamped(answer: Answer, lookup: Lookup): Answer {
  const copy = copyAnswer(answer);
  copy.stamps = joinStamps(lookup.stamps, answer.stamps);
  return copy;
}

function withLowestTtl(query: Query, answer: Answer): Answer {
  if (answer.answerCount === 0) return answer;
  const message = answer.decode();
  const lowest = Math.min(...message.answers.map(({ ttl }) => ttl));
  const sections = mapSections(message, (record) => ({ ...record, ttl: Math.min(record.ttl, lowest) }));
  return remakeAnswer(answer, query.spelledQuestion, message.flags, sections);
}

export function kubernetesStage({ config, source, engine, rotate, lookUp }: KubernetesOptions): Stage {
  const fromRecords = (query: Query, lookup: Lookup): Answer => {
    const { answers, additional } = lookup;
    if (rotate && query.type === Type.SRV && answers.length > 1 && !isLarge(lookup))
      answers.push(...answers.splice(0, nextTurn(query) % answers.length));
    const denialTtl = Math.min(
      lookup.ttl,
      config.denialTtl ?? lookup.ttl,
      source.live ? lookup.ttl : UNSURE_DENIAL_TTL,
    );
    const authority = answers.length > 0 ? undefined : [clusterSoa(lookup.zone, denialTtl, source.serial)];
    const rcode = lookup.exists ? Rcode.NOERROR : Rcode.NXDOMAIN;
    const answer = makeAnswer(query.spelledQuestion, Flag.AA | rcode, { answers, authority, additional }, 'kubernetes');
    if (lookup.stamps.length > 0) answer.stamps = lookup.stamps;
    return answer;
  };

  const large = new LargeAnswers(source.store.digests, rotate, (query, zone, start) =>
    fromRecords(query, engine.lookUp(query.spelledName, query.name, zone, query.type, start)),
  );

  return (next) => (query) => {
    const zone = longestZone(query.name, config.zones);
    if (zone === undefined) return next(query);
    // A denial now would be cached, and outlast the wait.
    if (source.state === 'empty')
      return failure(Rcode.SERVFAIL, 'kubernetes', "the cluster's records have not arrived yet");
    const built = large.find(query, zone);
    if (built) return built;
    const lookup = engine.lookUp(query.spelledName, query.name, zone, query.type);
    if (isLarge(lookup)) return large.keep(query, zone, lookup, fromRecords(query, lookup));
    if (lookup.alias !== undefined) {
      const cname = nameRecord(lookup.name, Type.CNAME, lookup.ttl, lookup.alias);
      return mapAnswer(followAlias(query, cname, lookUp, 'kubernetes'), (answer) =>
        stamped(config.uniformTtl ? withLowestTtl(query, answer) : answer, lookup),
      );
    }
    if (lookup.exists || !isWithinAny(query.name, config.fallthrough)) return fromRecords(query, lookup);
    // With no stage after this one to answer, the name simply does not exist.
    return mapAnswer(next(query), (answer) =>
      answer.source === 'server' ? fromRecords(query, lookup) : stamped(answer, lookup),
    );
  };
}
