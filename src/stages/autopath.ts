import { andThen, type MaybeAsync } from '../base/maybe-async.js';
import type { RecordEngine } from '../cluster/engine.js';
import type { AutopathConfig } from '../config/model.js';
import type { Cell } from '../telemetry/metrics.js';
import type { Answer } from '../wire/answer.js';
import { isValidName, isWithin, isWithinAny, labelsBelow, type Name, under } from '../wire/name.js';
import { Rcode, Type } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { nameRecord } from '../wire/records.js';
import { behindAlias } from './alias.js';
import type { Stage } from './stage.js';

export interface AutopathOptions {
  readonly config: AutopathConfig;
  readonly engine: RecordEngine | undefined;
  /** The node's search domains, which kubelet appends to a pod's. */
  readonly nodeSearch: readonly Name[];
  readonly successes: Cell;
}

/** Walks the client's search list for it, and gives the first name that exists behind a CNAME. */
export function autopathStage({ config, engine, nodeSearch, successes }: AutopathOptions): Stage {
  const searchOf = (query: Query): readonly Name[] => {
    if (config.search !== 'kubernetes') return config.search;
    const namespace = engine?.namespaceOfPod(query.client.address);
    if (!engine || namespace === undefined) return [];
    return [under(engine.domain, `${namespace}.svc`), under(engine.domain, 'svc'), engine.domain, ...nodeSearch];
  };

  return (next) => (query) => {
    const [first, ...rest] = isWithinAny(query.name, config.zones) ? searchOf(query) : [];
    if (first === undefined || query.name === first || !isWithin(query.name, first)) return next(query);
    const base = labelsBelow(query.name, first).join('.');
    const candidates = [...rest, '.'].map((suffix) => under(suffix, base)).filter(isValidName);

    const tryFrom = (index: number, denial: Answer): MaybeAsync<Answer> => {
      if (index === candidates.length) return denial;
      return andThen(next(query.derive(candidates[index])), (answer) => {
        if (answer.rcode !== Rcode.NOERROR) return tryFrom(index + 1, denial);
        successes.value++;
        const { answers, authority } = answer.decode();
        const ttl = (answers[0] ?? authority[0])?.ttl ?? 0;
        return behindAlias(
          query,
          nameRecord(query.spelledName, Type.CNAME, ttl, candidates[index]),
          answer,
          'autopath',
        );
      });
    };
    return andThen(next(query), (answer) => (answer.rcode === Rcode.NXDOMAIN ? tryFrom(0, answer) : answer));
  };
}
