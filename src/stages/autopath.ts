import type { MaybeAsync } from '../base/maybe-async.js';
import type { AutopathConfig } from '../config/model.js';
import { searchListOf } from '../config/resolv-conf.js';
import { type Answer, failure, mapAnswer } from '../wire/answer.js';
import { isValidName, isWithin, isWithinAny, labelsBelow, type Name, overlapsAny, under } from '../wire/name.js';
import { Flag, Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { nameRecord } from '../wire/records.js';
import { behindAlias } from './alias.js';
import type { BuildContext, StageDescriptor } from './descriptor.js';
import type { Stage } from './stage.js';

interface AutopathSpec extends AutopathConfig {
  /** The node's search domains, which kubelet appends to a pod's. */
  readonly nodeSearch: readonly Name[];
}

/** Walks the search list on the client's behalf, and gives the first name that exists behind a CNAME. */
function autopathStage({ zones, search, nodeSearch }: AutopathSpec, { tx, zone, server }: BuildContext): Stage {
  const { engine } = zone;
  const successes = tx.metrics.counter('coredns_autopath_success_total', 'Queries answered from the search list.', {
    server,
  });
  const searchOf = (query: Query): readonly Name[] => {
    if (search !== 'kubernetes') return search;
    const namespace = engine?.namespaceOfPod(query.client.address);
    if (!engine || namespace === undefined) return [];
    return [under(engine.domain, `${namespace}.svc`), under(engine.domain, 'svc'), engine.domain, ...nodeSearch];
  };

  return (next) => (query) => {
    const [first, ...rest] = isWithinAny(query.name, zones) ? searchOf(query) : [];
    if (first === undefined || query.name === first || !isWithin(query.name, first)) return next(query);
    const base = labelsBelow(query.spelledName, first).join('.');
    const candidates = [...rest, '.'].map((suffix) => under(suffix, base)).filter(isValidName);

    const tryFrom = (index: number, denial: Answer): MaybeAsync<Answer> => {
      if (index === candidates.length) return denial;
      return mapAnswer(next(query.derive(candidates[index])), (answer) => {
        if (answer.rcode === Rcode.NXDOMAIN || answer.source === 'server') return tryFrom(index + 1, denial);
        // The name may exist under this suffix, so a later suffix must not answer for it.
        if (!answer.conclusive) return failure(answer.rcode, answer.source, answer.error);
        successes.value++;
        const { answers, authority } = answer.decode();
        const ttl = (answers[0] ?? authority[0])?.ttl ?? 0;
        const alias = nameRecord(query.spelledName, Type.CNAME, ttl, candidates[index]);
        return behindAlias(query, { answers: [alias], flags: Flag.AA }, answer, 'autopath');
      });
    };
    return mapAnswer(next(query), (answer) => (answer.rcode === Rcode.NXDOMAIN ? tryFrom(0, answer) : answer));
  };
}

export const autopath: StageDescriptor<AutopathSpec> = {
  name: 'autopath',
  plan(zone, { facts, resolvConf }) {
    if (!zone.autopath) return [];
    return [
      {
        ...zone.autopath,
        nodeSearch: searchListOf(facts.files.lastingSnapshot(resolvConf).text).filter((name) => name !== '.'),
      },
    ];
  },
  mayAnswerIn: ({ zones }, domain) => overlapsAny(domain, zones),
  build: autopathStage,
};
