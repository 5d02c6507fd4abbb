import type { V1EndpointSlice, V1Pod, V1Service } from '@kubernetes/client-node';
import { closest, plural } from '../../base/text.js';
import { endpointLabel } from '../../cluster/objects.js';
import { SERVICE_NAME_LABEL } from '../../cluster/slim.js';
import { isReady } from '../../fleet/agents.js';
import { type ClusterReader, formatLabels } from '../../kube/cluster-reader.js';
import { isWithin, labelsBelow, type Name, withoutDot } from '../../wire/name.js';
import type { Report } from '../report.js';

/** A Reading is one way to split a search candidate into a namespace, a Service and the labels before them. */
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
  report: Pick<Report, 'find'>,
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

async function endpointsOf(reader: ClusterReader, { namespace, service: name }: Reading) {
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
  return { slices, endpoints, ready };
}

/** A Service with an address has its records whether or not anything is behind it. */
async function reportEmptyService(
  reader: ClusterReader,
  reading: Reading,
  service: V1Service,
  report: Report,
): Promise<void> {
  const consequence = `${reading.namespace}/${reading.service} resolves, but it has no ready endpoint, so connections to it fail`;
  const find: Report['find'] = (code, cause, fix) => report.find(code, `${consequence}: ${cause}`, fix);
  await whyNoEndpoints(reader, reading, service, { find });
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
  const { slices, endpoints, ready } = await endpointsOf(reader, reading);
  const needsEndpoints = service.spec?.clusterIP === 'None' || prefix.length === 1;
  if (ready.length === 0)
    return (needsEndpoints ? whyNoEndpoints : reportEmptyService)(reader, reading, service, report);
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
  // The last reading takes the least from the search list, so the user most likely meant it if its namespace exists.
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

const serviceOf = (reader: ClusterReader, { namespace, service }: Reading): Promise<V1Service | undefined> =>
  reader.get(`/api/v1/namespaces/${namespace}/services/${service}`);

export const isServiceName = (name: Name, domain: Name): boolean => readingsOf([name], domain).length > 0;

/** Returns the first Service that one of the candidates names, as `NAMESPACE/NAME`. */
export async function findService(
  reader: ClusterReader,
  candidates: readonly Name[],
  domain: Name,
): Promise<string | undefined> {
  for (const reading of readingsOf(candidates, domain))
    if (await serviceOf(reader, reading)) return `${reading.namespace}/${reading.service}`;
  return undefined;
}

/** Says whether anything is behind a Service whose name resolves. */
export async function checkEndpoints(reader: ClusterReader, name: Name, domain: Name, report: Report): Promise<void> {
  const [reading] = readingsOf([name], domain);
  const service = await serviceOf(reader, reading);
  if (!service || service.spec?.type === 'ExternalName') return;
  const { ready } = await endpointsOf(reader, reading);
  if (ready.length === 0) await reportEmptyService(reader, reading, service, report);
  else report.pass(`the Service ${reading.namespace}/${reading.service} has ${plural(ready.length, 'ready endpoint')}`);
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
    const service = await serviceOf(reader, reading);
    if (service) return explainService(reader, reading, service, report);
  }
  if (readings.length > 0) await explainMissing(reader, readings, domain, report);
}
