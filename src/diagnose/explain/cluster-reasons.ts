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

type Found = Reading & { readonly id: string; readonly object: V1Service };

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

function checkPort({ prefix, service: name, object }: Found, report: Report): boolean {
  const [port, protocol] = prefix.map((label) => label.replace(/^_/, ''));
  const ports = object.spec?.ports ?? [];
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

/** `resolves` is set for a Service with an address, which has its records even if nothing is behind it. */
async function reportNoEndpoints(
  reader: ClusterReader,
  found: Found,
  resolves: boolean,
  report: Report,
): Promise<void> {
  const { id, namespace, object } = found;
  const effect = resolves ? `${id} resolves, but it has no ready endpoint, so connections to it fail: ` : '';
  const find: Report['find'] = (code, cause, fix) => report.find(code, effect + cause, fix);
  const selector = object.spec?.selector;
  const pods = selector ? await reader.list<V1Pod>(`/api/v1/namespaces/${namespace}/pods`, selector) : [];
  const show = `kubectl -n ${namespace} get pods`;
  if (!selector) {
    find(
      'no-endpoints',
      `the Service ${id} has no selector and no ready endpoint`,
      'add a selector, or create its EndpointSlice',
    );
  } else if (pods.length === 0) {
    find(
      'selector-matches-no-pod',
      `the selector ${formatLabels(selector)} of the Service ${id} matches no Pod`,
      `compare it with the Pods' labels:\n${show} --show-labels`,
    );
  } else if (!pods.some(isReady)) {
    find(
      'no-ready-pod',
      `no Pod of the Service ${id} is ready (it selects ${plural(pods.length, 'Pod')})`,
      `peers that must find each other first need publishNotReadyAddresses. Otherwise see why:\n${show} -l ${formatLabels(selector)}`,
    );
  } else
    find(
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

async function explainService(reader: ClusterReader, found: Found, report: Report): Promise<void> {
  const { id, namespace, prefix } = found;
  const { type, externalName = '', clusterIP } = found.object.spec ?? {};
  if (type === 'ExternalName') {
    const checkTarget = `check its target: neardns explain ${externalName.replace(/\.?$/, '.')}`;
    const fix = prefix.length > 0 ? 'nothing exists below an alias: ask for its target' : checkTarget;
    return report.find('external-name', `the Service ${id} is only an alias for ${externalName}`, fix);
  }
  if (prefix.length === 2 && !checkPort(found, report)) return;
  const { slices, endpoints, ready } = await endpointsOf(reader, found);
  const needsEndpoints = clusterIP === 'None' || prefix.length === 1;
  if (ready.length === 0) return reportNoEndpoints(reader, found, !needsEndpoints, report);
  if (prefix.length === 1 && !ready.includes(prefix[0])) {
    const exists = endpoints.some(({ label }) => label === prefix[0]);
    if (exists)
      report.find(
        'no-ready-pod',
        `the Pod behind ${prefix[0]} is not ready`,
        `see why:\nkubectl -n ${namespace} get pods`,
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
  const hasPort = slices.some(({ ports }) => ports?.some((port) => port.name === portName));
  if (needsEndpoints && prefix.length === 2 && !hasPort) {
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
    const names = others.map(({ metadata }) => metadata?.name ?? '');
    const near = closest(service, names);
    report.find(
      'no-such-service',
      `there is no such Service: nothing named ${service} in the namespace ${namespace}, or in any other`,
      near ? `did you mean ${near}?` : `create it, or see which there are:\nkubectl -n ${namespace} get services`,
    );
    return;
  }
  const [{ namespace, service }] = readings;
  report.find(
    'no-such-service',
    `there is no such Service as ${service}, and no namespace ${namespace}`,
    'see which there are:\nkubectl get services --all-namespaces',
  );
}

export const isServiceName = (name: Name, domain: Name): boolean => readingsOf([name], domain).length > 0;

export async function findService(reader: ClusterReader, candidates: Name[], domain: Name): Promise<Found | undefined> {
  for (const reading of readingsOf(candidates, domain)) {
    const { namespace, service } = reading;
    const object = await reader.get<V1Service>(`/api/v1/namespaces/${namespace}/services/${service}`);
    if (object) return { ...reading, id: `${namespace}/${service}`, object };
  }
  return undefined;
}

/** Declaring ports is optional, so a number is doubted only if the pods declare others. A name must be declared. */
async function checkTargetPorts(
  reader: ClusterReader,
  { id, namespace, object }: Found,
  report: Report,
): Promise<void> {
  const { selector, ports = [], clusterIP } = object.spec ?? {};
  // A client of a headless Service chooses the pod's port by itself.
  if (!selector || clusterIP === 'None') return;
  const pods = await reader.list<V1Pod>(`/api/v1/namespaces/${namespace}/pods`, selector);
  const declared = pods
    .flatMap(({ spec }) => [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])])
    .flatMap((container) => container.ports ?? []);
  for (const { port, targetPort = port, protocol = 'TCP' } of pods.length > 0 ? ports : []) {
    const alike = declared.filter((each) => (each.protocol ?? 'TCP') === protocol);
    if (alike.some(({ name, containerPort }) => targetPort === name || targetPort === containerPort)) continue;
    if (typeof targetPort === 'number' && declared.length === 0) continue;
    const others = [...new Set(alike.map(({ name, containerPort }) => `${containerPort}${name ? ` (${name})` : ''}`))];
    report.find(
      'target-port',
      `port ${port} of the Service ${id} leads to the ${protocol} port ${targetPort}, which none of its pods declares`,
      `unless they listen there all the same, set its targetPort to a port that they declare${others.length > 0 ? `: ${others.join(', ')}` : ''}`,
    );
  }
}

export async function checkEndpoints(reader: ClusterReader, name: Name, domain: Name, report: Report): Promise<void> {
  const found = await findService(reader, [name], domain);
  if (!found || found.object.spec?.type === 'ExternalName') return;
  const { ready } = await endpointsOf(reader, found);
  await checkTargetPorts(reader, found, report);
  if (ready.length > 0) report.pass(`the Service ${found.id} has ${plural(ready.length, 'ready endpoint')}`);
  else await reportNoEndpoints(reader, found, true, report);
}

interface FailedLookup {
  readonly written: string;
  readonly candidates: Name[];
  readonly domain: Name;
  /** A server has failed or blocked the name, so its absence proves nothing. */
  readonly hasFailed: boolean;
}

/** The search list puts the cluster's domain behind every name. So a name with dots is a Service's only if it says so. */
async function mayMeanService(reader: ClusterReader, { written, domain }: FailedLookup): Promise<boolean> {
  const labels = written.toLowerCase().replace(/\.$/, '').split('.');
  const last = labels[labels.length - 1];
  if (labels.length === 1 || last === 'svc' || written.startsWith('_') || isWithin(`${labels.join('.')}.`, domain))
    return true;
  const elsewhere = (service: string) => reader.list(`/api/v1/services?fieldSelector=metadata.name%3D${service}`);
  if (!labels.every((label) => LABEL.test(label))) return false;
  if (await reader.get(`/api/v1/namespaces/${last}`)) return true;
  return labels.length === 2 && (await Promise.all(labels.map(elsewhere))).flat().length > 0;
}

/** Says from the API server's objects why none of the candidates has records. */
export async function explainFromCluster(reader: ClusterReader, lookup: FailedLookup, report: Report): Promise<void> {
  const { candidates, domain, hasFailed } = lookup;
  const readings = readingsOf(candidates, domain);
  const found = await findService(reader, candidates, domain);
  if (found) await explainService(reader, found, report);
  else if (readings.length > 0 && !hasFailed && (await mayMeanService(reader, lookup)))
    await explainMissing(reader, readings, domain, report);
}
