import type { V1EndpointSlice, V1Pod, V1Service } from '@kubernetes/client-node';
import { closest, plural } from '../../base/text.js';
import { endpointLabel } from '../../cluster/objects.js';
import { SERVICE_NAME_LABEL } from '../../cluster/slim.js';
import { isWithin, labelsBelow, type Name, withoutDot } from '../../wire/name.js';
import { type ClusterReader, formatLabels } from '../cluster-reader.js';
import type { Report } from '../report.js';

/** One way to read a search candidate as the name of a Service, or of something below it. */
interface Reading {
  readonly namespace: string;
  readonly service: string;
  readonly prefix: readonly string[];
}

const LABEL = /^[a-z0-9-]{1,63}$/;

function readingsOf(candidates: readonly Name[], domain: Name): Reading[] {
  return candidates.flatMap((candidate) => {
    const name = candidate.toLowerCase();
    const [kind, namespace, service, ...prefix] = isWithin(name, domain) ? labelsBelow(name, domain).reverse() : [];
    const fits =
      kind === 'svc' && service !== undefined && LABEL.test(namespace) && LABEL.test(service) && prefix.length <= 2;
    return fits ? [{ namespace, service, prefix: prefix.reverse() }] : [];
  });
}

const isReady = (pod: V1Pod): boolean =>
  pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;

function checkPort({ prefix, service: name }: Reading, service: V1Service, report: Report): boolean {
  const [port, protocol] = prefix.map((label) => label.replace(/^_/, ''));
  const ports = service.spec?.ports ?? [];
  const srvNames = ports.flatMap((each) =>
    each.name ? [`_${each.name}._${(each.protocol ?? 'TCP').toLowerCase()}`] : [],
  );
  if (srvNames.includes(`_${port}._${protocol}`)) return true;
  const unnamed = ports.find((each) => !each.name);
  if (unnamed)
    report.find(
      'port-unnamed',
      `port ${unnamed.port} of the Service ${name} is unnamed, so it has no SRV name`,
      `give the port "name: ${port}"`,
    );
  else
    report.find(
      'port-mismatch',
      `the Service ${name} has no port named ${port} with protocol ${protocol.toUpperCase()}`,
      srvNames.length > 0 ? `ask for one of: ${srvNames.join(', ')}` : 'add the port to the Service',
    );
  return false;
}

async function whyNoEndpoints(
  reader: ClusterReader,
  { namespace, service: name }: Reading,
  service: V1Service,
  report: Report,
): Promise<void> {
  const id = `${namespace}/${name}`;
  const selector = service.spec?.selector;
  if (!selector) {
    report.find(
      'no-endpoints',
      `the Service ${id} has no selector and no ready endpoint`,
      'add a selector, or create its EndpointSlice',
    );
    return;
  }
  const pods = await reader.list<V1Pod>(`/api/v1/namespaces/${namespace}/pods`, selector);
  const show = `kubectl -n ${namespace} get pods`;
  if (pods.length === 0) {
    report.find(
      'selector-matches-no-pod',
      `the selector ${formatLabels(selector)} of the Service ${id} matches no Pod`,
      `compare it with: ${show} --show-labels`,
    );
  } else if (!pods.some(isReady)) {
    report.find(
      'no-ready-pod',
      `no Pod of the Service ${id} is ready (it selects ${plural(pods.length, 'Pod')})`,
      `see why: ${show} -l ${formatLabels(selector)}. Peers that must find each other first need publishNotReadyAddresses`,
    );
  } else
    report.find(
      'no-endpoints',
      `the Service ${id} selects ready Pods, but has no ready endpoint`,
      'check that kube-controller-manager runs',
    );
}

async function explainService(
  reader: ClusterReader,
  reading: Reading,
  service: V1Service,
  report: Report,
): Promise<void> {
  const { namespace, service: name, prefix } = reading;
  const id = `${namespace}/${name}`;
  if (service.spec?.type === 'ExternalName') {
    const fix =
      prefix.length > 0
        ? 'nothing exists below an alias: ask for its target'
        : `check its target: neardns explain ${service.spec.externalName}.`;
    report.find(
      'external-name',
      `the Service ${id} is only an alias for ${service.spec.externalName}`,
      fix.replace(/\.\.$/, '.'),
    );
    return;
  }
  if (prefix.length === 2 && !checkPort(reading, service, report)) return;
  const slices = await reader.list<V1EndpointSlice>(
    `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`,
    { [SERVICE_NAME_LABEL]: name },
  );
  const endpoints = slices
    .flatMap((slice) => slice.endpoints ?? [])
    .map(({ addresses, hostname, conditions }) => ({
      label: endpointLabel({ address: addresses[0], hostname }),
      ready: conditions?.ready !== false,
    }));
  const ready = endpoints.filter((endpoint) => endpoint.ready).map(({ label }) => label);
  const needsEndpoints = service.spec?.clusterIP === 'None' || prefix.length === 1;
  if (needsEndpoints && ready.length === 0) return whyNoEndpoints(reader, reading, service, report);
  if (prefix.length === 1 && !ready.includes(prefix[0])) {
    const exists = endpoints.some(({ label }) => label === prefix[0]);
    if (exists)
      report.find(
        'no-ready-pod',
        `the Pod behind ${prefix[0]} is not ready`,
        `see why: kubectl -n ${namespace} get pods`,
      );
    else
      report.find(
        'no-such-endpoint',
        `the Service ${id} has no endpoint named ${prefix[0]}`,
        `ask for one of: ${ready.slice(0, 5).join(', ')}. A Pod gets its own name from hostname and subdomain`,
      );
    return;
  }
  const portName = prefix[0]?.replace(/^_/, '');
  if (
    needsEndpoints &&
    prefix.length === 2 &&
    !slices.some(({ ports }) => ports?.some((port) => port.name === portName))
  ) {
    report.find(
      'port-mismatch',
      `no Pod of the Service ${id} has the targetPort of its port ${portName}`,
      "make targetPort match a containerPort's name or number",
    );
  } else
    report.pass(
      `the Service ${id} exists${needsEndpoints ? `, with ${plural(ready.length, 'ready endpoint')}` : ''}, so this name should have records`,
    );
}

async function explainMissing(
  reader: ClusterReader,
  readings: readonly Reading[],
  domain: Name,
  report: Report,
): Promise<void> {
  for (const { service, prefix } of readings) {
    const elsewhere = await reader.list<V1Service>(`/api/v1/services?fieldSelector=metadata.name%3D${service}`);
    const namespaces = elsewhere.map(({ metadata }) => metadata?.namespace);
    if (namespaces.length === 0) continue;
    const names = namespaces.slice(0, 5).map((namespace) => [...prefix, service, namespace].join('.'));
    report.find(
      'other-namespace',
      `the Service ${service} is in another namespace: ${namespaces.join(', ')}`,
      `ask for ${names.join(' or ')} (in full, ${names[0]}.svc.${withoutDot(domain)})`,
    );
    return;
  }
  // The last reading spends most of the name on namespace and Service, so it is the likeliest if its namespace exists.
  for (const { namespace, service } of readings.toReversed()) {
    if (!(await reader.get(`/api/v1/namespaces/${namespace}`))) continue;
    const others = await reader.list<V1Service>(`/api/v1/namespaces/${namespace}/services`);
    const near = closest(
      service,
      others.map(({ metadata }) => metadata?.name ?? ''),
    );
    report.find(
      'no-such-service',
      `there is no such Service: nothing named ${service} in the namespace ${namespace}, or in any other`,
      near ? `did you mean ${near}?` : `create it, or see: kubectl -n ${namespace} get services`,
    );
    return;
  }
  const [{ namespace, service }] = readings;
  report.find(
    'no-such-service',
    `there is no such Service as ${service}, and no namespace ${namespace}`,
    'see: kubectl get services --all-namespaces',
  );
}

/** Says from the API server's objects why none of the candidates has records. */
export async function explainFromCluster(
  reader: ClusterReader,
  candidates: readonly Name[],
  domain: Name,
  report: Report,
): Promise<void> {
  const readings = readingsOf(candidates, domain);
  for (const reading of readings) {
    const service = await reader.get<V1Service>(`/api/v1/namespaces/${reading.namespace}/services/${reading.service}`);
    if (service) return explainService(reader, reading, service, report);
  }
  if (readings.length > 0) await explainMissing(reader, readings, domain, report);
}
