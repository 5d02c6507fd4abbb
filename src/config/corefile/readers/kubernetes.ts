import { isWithinAny, REVERSE_ZONES } from '../../../wire/name.js';
import { defaultKubernetes } from '../../defaults.js';
import { parseLabelSelector } from '../../label-selector.js';
import { type KubernetesConfig, type LabelRequirement, POD_MODES } from '../../model.js';
import type { Directive, Draft } from '../directive.js';
import { readTlsFiles } from './tls.js';

function readSelector(option: Directive): LabelRequirement[] {
  const fix = 'write one such as: tier in (web, api), !canary';
  return parseLabelSelector(option.rest().join(' ')) ?? option.fail('this is not a label selector', fix) ?? [];
}

export function readKubernetes(directive: Directive): KubernetesConfig {
  const zones = directive.zones(directive.context.zones);
  if (zones.every((zone) => isWithinAny(zone, REVERSE_ZONES))) {
    directive.fail('it has only reverse zones', 'name the cluster domain too');
  }
  const config: Draft<KubernetesConfig> = { ...defaultKubernetes('.', 'disabled', 5), zones, fallthrough: [] };
  const set = (values: Partial<KubernetesConfig>): unknown => Object.assign(config, values);
  const fewRequests = (option: Directive): void =>
    option.withoutEffect('each kind of object has one request at a time');
  directive.options({
    pods: (option) => set({ pods: option.choice(POD_MODES) }),
    ttl: (option) => set({ ttl: option.whole(0, 3600) }),
    fallthrough: (option) => set({ fallthrough: option.zones(['.']) }),
    namespaces: (option) =>
      set({ namespaces: [...config.namespaces, ...option.each(() => option.word('a namespace'))] }),
    namespace_labels: (option) => set({ namespaceLabels: readSelector(option) }),
    labels: (option) => set({ labels: readSelector(option) }),
    noendpoints: () => set({ endpoints: false }),
    endpoint_pod_names: () => set({ endpointPodNames: true }),
    ignore: (option) => set({ ignoreEmptyServices: option.choice(['empty_service']) === 'empty_service' }),
    endpoint(option) {
      const parse = (text: string): string | undefined =>
        /^https?:\/\//.test(text) && URL.canParse(text) ? text : undefined;
      config.api = { ...config.api, endpoint: option.parsed("the API server's URL", parse, 'start it with https://') };
    },
    tls: (option) => set({ api: { ...config.api, tls: readTlsFiles(option) } }),
    kubeconfig(option) {
      const kubeconfig = option.word('a file');
      option.requireFile(kubeconfig);
      config.api = { ...config.api, kubeconfig, context: option.remaining > 0 ? option.word('a context') : undefined };
    },
    apiserver_qps: fewRequests,
    apiserver_burst: fewRequests,
    apiserver_max_inflight: fewRequests,
    startup_timeout: (option) =>
      option.withoutEffect('we listen at once, and cluster names get SERVFAIL until records arrive'),
    upstream: (option) => option.withoutEffect('aliases are followed through this server'),
    resyncperiod: (option) => option.withoutEffect('watches need no resync'),
    multicluster: (option) => option.unsupported('forward that zone to a CoreDNS that serves it'),
    zonal: (option) => option.unsupported('remove it'),
  });
  if (config.namespaces.length > 0 && config.namespaceLabels.length > 0) {
    directive.fail('namespaces and namespace_labels cannot be combined', 'keep one');
  }
  return config;
}
