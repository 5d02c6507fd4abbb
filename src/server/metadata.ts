import type { RecordEngine } from '../cluster/engine.js';
import type { MetadataLabel } from '../config/log-format.js';
import type { MetadataReader } from '../telemetry/query-log.js';
import type { Answer } from '../wire/answer.js';
import { isWithinAny, labelsBelow, longestZone, type Name } from '../wire/name.js';
import type { Query } from '../wire/query.js';

type Metadata = Partial<Record<MetadataLabel, string>>;

/** The parts of a name such as `_http._tcp.web.shop.svc.cluster.local`. A part that the name lacks is empty. */
function partsOf(name: Name, engine: RecordEngine): Metadata {
  const zone = longestZone(name, engine.config.zones);
  const [kind = '', namespace = '', service = '', ...rest] = zone ? labelsBelow(name, zone).reverse() : [];
  if (!zone || !['', 'svc', 'pod'].includes(kind) || rest.length > 2) return {};
  const [protocol = '', port = ''] = rest.length === 2 ? rest.map((label) => label.replace(/^_/, '')) : [];
  return {
    'kubernetes/kind': kind,
    'kubernetes/namespace': namespace,
    'kubernetes/service': service,
    'kubernetes/endpoint': rest.length === 1 ? rest[0] : '',
    'kubernetes/protocol': protocol,
    'kubernetes/port-name': port,
  };
}

function readLabel(label: MetadataLabel, query: Query, answer: Answer, engine?: RecordEngine): string | undefined {
  if (label === 'forward/upstream') return answer.via?.replace(/^\w+:\/\//, '');
  if (label === 'kubernetes/client-namespace')
    return query.pod?.namespace ?? engine?.namespaceOfPod(query.client.address);
  if (label === 'kubernetes/client-pod-name') return query.pod?.name ?? engine?.nameOfPod(query.client.address);
  return engine && partsOf(query.name, engine)[label];
}

/** Gives values to the `{/label}` placeholders of `log`. Each is worked out only when a line is written. */
export function metadataReader(zones: readonly Name[], engine: RecordEngine | undefined): MetadataReader {
  return (label, query, answer) =>
    isWithinAny(query.name, zones) ? readLabel(label, query, answer, engine) : undefined;
}
