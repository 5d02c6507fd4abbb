import { canonicalIp } from '../base/address.js';
import { OperatorError, UsageError } from '../base/errors.js';
import { type Fields, isFields } from '../base/fields.js';
import { isSlipOf, printable, quote, suggest } from '../base/text.js';
import { readManifestFile } from '../kube/manifest-file.js';
import { type DnsSettings, MAX_NAMESERVERS, MAX_SEARCH_LINE, MAX_SEARCHES, POLICIES, type PodDns } from './kubelet.js';

type Refuse = (field: string, fault: string, fix: string) => void;

const DNS_FIELDS = ['dnsPolicy', 'dnsConfig', 'hostNetwork'];
const CONFIG_FIELDS = ['nameservers', 'searches', 'options'];
/** Only these parts of an object are searched for a misplaced field. Others, such as labels, may have any key. */
const STRUCTURE = ['spec', 'template', 'jobTemplate', 'metadata', 'containers', 'initContainers', 'securityContext'];
const MAX_PATH_LENGTH = 60;
const NAMESPACE = /^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)?$/;
const SEARCH_DOMAIN = /^_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?(\._?[a-z0-9]([-_a-z0-9]*[a-z0-9])?)*$/;

const fieldsOf = (value: unknown): Fields => (isFields(value) ? value : {});

function checkKeys(value: Fields, path: string, keys: readonly string[], refuse: Refuse): void {
  for (const key of Object.keys(value))
    if (!keys.includes(key)) refuse(`${path}.${key}`, 'unknown field', suggest(key, keys));
}

function readOption(item: unknown, path: string, refuse: Refuse): string {
  const { name, value } = fieldsOf(item);
  checkKeys(fieldsOf(item), path, ['name', 'value'], refuse);
  if (typeof name !== 'string' || name === '')
    refuse(path, 'its name must not be empty', 'write {name: ndots, value: "2"}');
  if (value !== undefined && value !== null && typeof value !== 'string')
    refuse(`${path}.value`, 'it must be a string', `write it in quotes: "${value}"`);
  const option = value ? `${name}:${value}` : String(name);
  if (option.includes('\n')) refuse(path, 'its line break would start another line of resolv.conf', 'remove it');
  return option;
}

function readDnsConfig(config: Fields, refuse: Refuse): DnsSettings {
  checkKeys(config, 'dnsConfig', CONFIG_FIELDS, refuse);
  const list = (key: string): readonly unknown[] => {
    const value = config[key] ?? [];
    if (!Array.isArray(value)) refuse(`dnsConfig.${key}`, 'it must be a list', 'put it in [ ]');
    return Array.isArray(value) ? value : [];
  };
  const nameservers = list('nameservers').map(String);
  const searches = list('searches').map(String);
  if (nameservers.length > MAX_NAMESERVERS)
    refuse('dnsConfig.nameservers', `must not have more than ${MAX_NAMESERVERS} nameservers`, 'remove some');
  for (const address of nameservers) {
    if (!canonicalIp(address))
      refuse('dnsConfig.nameservers', `${quote(address)} must be a valid IP address`, 'write an address, with no port');
  }
  if (searches.length > MAX_SEARCHES)
    refuse('dnsConfig.searches', `must not have more than ${MAX_SEARCHES} search paths`, 'remove some');
  if (searches.join(' ').length > MAX_SEARCH_LINE) {
    refuse(
      'dnsConfig.searches',
      `must not have more than ${MAX_SEARCH_LINE} characters (including spaces) in the search list`,
      'remove some',
    );
  }
  for (const search of searches) {
    const domain = search.replace(/\.$/, '');
    if (search === '.' || (domain.length <= 253 && SEARCH_DOMAIN.test(domain))) continue;
    refuse(
      'dnsConfig.searches',
      `${quote(search)} is not a valid domain`,
      'use at most 253 lower-case letters, digits, "-", "_" and "."',
    );
  }
  return {
    nameservers,
    searches,
    options: list('options').map((item, index) => readOption(item, `dnsConfig.options[${index}]`, refuse)),
  };
}

/** A workload's pods are described by its template. */
function podSpecOf(object: Fields): Fields | undefined {
  const spec = fieldsOf(object.spec);
  if (object.kind === 'Pod') return spec;
  const { template } = spec.jobTemplate ? fieldsOf(fieldsOf(spec.jobTemplate).spec) : spec;
  return isFields(template) ? fieldsOf(template.spec) : undefined;
}

/** Finds the settings of DNS that are misspelt, or that stand elsewhere than in the pod's spec. */
function findStrays(value: unknown, podSpec: Fields, path: string, refuse: Refuse): void {
  for (const part of [value].flat().filter(isFields)) {
    for (const key of Object.keys(part)) {
      const at = `${path}.${key}`;
      const meant = [...DNS_FIELDS, 'namespace'].find((field) => isSlipOf(key, field));
      const isInPlace = meant === 'namespace' ? path.endsWith('.metadata') : part === podSpec;
      const home = meant === 'namespace' ? 'metadata' : "the pod's spec, beside containers";
      if (meant && !isInPlace) refuse(at, 'unknown field', `move ${meant} into ${home}`);
      else if (meant && meant !== key) refuse(at, 'unknown field', `write ${meant}`);
      else if (CONFIG_FIELDS.includes(key)) refuse(at, 'unknown field', 'move it into dnsConfig');
      // An anchor can make a part contain itself.
      else if (STRUCTURE.includes(key) && path.length < MAX_PATH_LENGTH) findStrays(part[key], podSpec, at, refuse);
    }
  }
}

/** Reads a file with one Pod, or one workload with a pod template. `namespace` counts as kubectl's `-n` does. */
export function readPodDns(path: string, namespace?: string): PodDns {
  const found = readManifestFile(path);
  const objects = found.map(({ kind, value }): Fields => ({ ...fieldsOf(value), kind })).filter(podSpecOf);
  const first = objects.length === 0 && found.length > 0 ? `; its first object's kind is ${quote(found[0].kind)}` : '';
  if (objects.length !== 1)
    throw new OperatorError(
      `${path}:1: error: it holds ${objects.length} Pods or pod templates${first}. Fix: give a file with exactly one`,
    );
  const pod = podDnsOf(objects[0], path);
  if (namespace && namespace !== pod.namespace && fieldsOf(objects[0].metadata).namespace)
    throw new UsageError(`${path} names the namespace ${pod.namespace}, and --namespace ${namespace}: give one`);
  return { ...pod, namespace: namespace ?? pod.namespace };
}

/** Throws with everything that the API server would refuse. */
export function podDnsOf(object: Fields, place: string): PodDns {
  const spec = podSpecOf(object) ?? {};
  const faults: string[] = [];
  const refuseAt: Refuse = (path, fault, fix) =>
    faults.push(`${place}: the API server would refuse ${printable(path)}: ${fault}. Fix: ${fix}`);
  const refuse: Refuse = (field, fault, fix) => refuseAt(`spec.${field}`, fault, fix);

  findStrays(object, spec, '', (path, fault, fix) => refuseAt(path.slice(1), fault, fix));
  const namespace = fieldsOf(object.metadata).namespace ?? '';
  if (typeof namespace !== 'string' || !NAMESPACE.test(namespace)) {
    const fix = 'write up to 63 lower-case letters, digits and hyphens, in quotes if YAML reads them as another type';
    refuseAt(
      'metadata.namespace',
      `${quote(typeof namespace === 'object' ? '' : String(namespace))} is not a valid name`,
      fix,
    );
  }
  const written = String(spec.dnsPolicy || 'ClusterFirst');
  const policy = POLICIES.find((known) => known === written);
  if (!policy) refuse('dnsPolicy', `unsupported value ${quote(written)}`, suggest(written, POLICIES));
  if (typeof (spec.hostNetwork ?? false) !== 'boolean')
    refuse('hostNetwork', 'it must be true or false', 'write one of those, without quotes');
  if (spec.dnsConfig && !isFields(spec.dnsConfig))
    refuse('dnsConfig', 'it must be an object', 'give it nameservers, searches or options');
  const config = isFields(spec.dnsConfig) ? readDnsConfig(spec.dnsConfig, refuse) : undefined;
  if (policy === 'None' && !config?.nameservers.length) {
    refuse('dnsConfig', 'must provide at least one DNS nameserver when dnsPolicy is None', 'add dnsConfig.nameservers');
  }
  if (!policy || faults.length > 0) throw new OperatorError(faults.join('\n'));
  return {
    namespace: String(namespace || 'default'),
    policy,
    hostNetwork: spec.hostNetwork === true,
    config,
  };
}
