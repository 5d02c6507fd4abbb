import { type Endpoint, isLinkLocal, isLoopback, localAddresses } from '../../base/address.js';
import { RecordEngine } from '../../cluster/engine.js';
import { exposedRecords, type RecordSourceSpec, recordSources } from '../../cluster/open.js';
import type { KubernetesConfig } from '../../config/model.js';
import { isWithin, overlapsAny } from '../../wire/name.js';
import type { StageDescriptor } from '../descriptor.js';
import { kubernetesStage } from './kubernetes.js';

interface KubernetesSpec {
  readonly config: KubernetesConfig;
  readonly records: RecordSourceSpec;
  readonly rotate: boolean;
}

function ownAddresses({ address }: Endpoint): string[] {
  const local = localAddresses().filter((candidate) => !isLoopback(candidate) && !isLinkLocal(candidate));
  return local.length === 0 && address !== '' ? [address] : local;
}

export const kubernetes: StageDescriptor<KubernetesSpec> = {
  name: 'kubernetes',
  plan: ({ kubernetes: config, rotate }, { recordsOf }) =>
    config ? [{ config, records: recordsOf(config), rotate }] : [],
  tuning: ['rotate'],
  followsAliases: () => true,
  mayAnswerIn: ({ config }, domain) =>
    config.zones.some((zone) => zone !== domain && isWithin(zone, domain)) || overlapsAny(domain, config.fallthrough),
  async build({ config, records, rotate }, { tx, zone, endpoint, lookUp }) {
    const source = await tx.use(recordSources, exposedRecords(records, config));
    const engine = new RecordEngine(source, config, () => ownAddresses(endpoint));
    zone.engine = engine;
    zone.stampTable = source.store.digests;
    return kubernetesStage({ config, source, engine, rotate, lookUp });
  },
};
