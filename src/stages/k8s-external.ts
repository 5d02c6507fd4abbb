import { ExternalRecords } from '../cluster/external.js';
import type { ExternalConfig } from '../config/model.js';
import { failure, makeAnswer } from '../wire/answer.js';
import { isWithinAny, longestZone, overlapsAny } from '../wire/name.js';
import { Flag, Rcode, Type } from '../wire/protocol.js';
import { nameRecord } from '../wire/records.js';
import { followAlias } from './alias.js';
import type { StageDescriptor } from './descriptor.js';
import { passOn } from './stage.js';

/** Names the external and load-balancer addresses of Services, from the records of the block's `kubernetes`. */
export const k8sExternal: StageDescriptor<ExternalConfig> = {
  name: 'k8s_external',
  plan: ({ external, kubernetes }) => (external && kubernetes ? [external] : []),
  followsAliases: () => true,
  mayAnswerIn: ({ zones }, domain) => overlapsAny(domain, zones),
  build(config, { zone: { engine }, lookUp }) {
    if (!engine) return passOn;
    const records = new ExternalRecords(engine, config);
    return (next) => (query) => {
      const zone = longestZone(query.name, config.zones);
      if (zone === undefined) return next(query);
      if (engine.source.state === 'empty')
        return failure(Rcode.SERVFAIL, 'k8s_external', "the cluster's records have not arrived yet");
      const { exists, alias, answers, additional } = records.lookUp(query.spelledName, query.name, zone, query.type);
      if (alias !== undefined)
        return followAlias(query, nameRecord(query.spelledName, Type.CNAME, config.ttl, alias), lookUp, 'k8s_external');
      if (!exists && isWithinAny(query.name, config.fallthrough)) return next(query);
      const authority = answers.length > 0 ? [] : [records.soa(zone)];
      const flags = Flag.AA | (exists ? Rcode.NOERROR : Rcode.NXDOMAIN);
      return makeAnswer(query.spelledQuestion, flags, { answers, authority, additional }, 'k8s_external');
    };
  },
};
