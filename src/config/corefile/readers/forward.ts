import { quote } from '../../../base/text.js';
import { parseName } from '../../../wire/name.js';
import { MAX_TTL, Rcode, rcodes } from '../../../wire/protocol.js';
import { defaultForward } from '../../defaults.js';
import type { ForwardConfig, HealthCheck, Target } from '../../model.js';
import { SYSTEM_RESOLV_CONF } from '../../resolv-conf.js';
import { parseServer, SERVER_FORMS } from '../../server-address.js';
import { parseZones } from '../../zone-names.js';
import type { Directive, Draft } from '../directive.js';
import { readTlsFiles } from './tls.js';

const MAX_TARGETS = 15;

function readTarget(directive: Directive): Target[] {
  const word = directive.word('an upstream');
  const server = parseServer(word);
  if (server) return [{ kind: 'server', ...server }];
  // These words stand for --upstream, --resolv-conf and --cluster-dns, as in NodeLocal DNSCache's template.
  if (word === SYSTEM_RESOLV_CONF || word === '__PILLAR__UPSTREAM__SERVERS__') return [{ kind: 'node' }];
  if (word === '__PILLAR__CLUSTER__DNS__') return [{ kind: 'cluster' }];
  if (word === '' && directive.context.options.offline) return [];
  if (/^\w+:\/\//.test(word) || !/\/|\.conf$/.test(word)) {
    const fault = `${quote(word)} is not a supported upstream`;
    return (
      directive.fail(
        fault,
        `${SERVER_FORMS}, or a resolv.conf's path; host names, grpc:// and quic:// are not supported`,
      ) ?? []
    );
  }
  directive.requireFile(word);
  return [{ kind: 'resolvConf', path: word }];
}

function readHealthCheck(option: Directive, health: HealthCheck): HealthCheck {
  const check: Draft<HealthCheck> = { ...health, intervalMs: option.duration() };
  while (option.remaining > 0) {
    if (option.choice(['no_rec', 'domain']) === 'no_rec') check.recursion = false;
    else check.domain = option.parsed('a domain name', parseName, 'correct it') ?? '.';
  }
  return check;
}

export function readForward(directive: Directive): ForwardConfig[] {
  directive.checkZone(directive.peek() ?? '.');
  const zones = directive.parsed('a zone', parseZones, 'write forward . followed by the upstreams') ?? [];
  const to = directive.each(() => readTarget(directive)).flat();
  if (to.length > MAX_TARGETS) directive.fail(`it lists ${to.length} upstreams`, `keep at most ${MAX_TARGETS}`);
  const forward: Draft<ForwardConfig> = {
    ...defaultForward(to),
    transport: 'client',
    policy: 'random',
    maxConcurrent: 0,
    failover: [],
  };
  const set = (values: Partial<ForwardConfig>): unknown => Object.assign(forward, values);
  const readRcodes = (option: Directive): number[] => option.each(() => option.mnemonic('an rcode', rcodes));
  directive.options({
    except: (option) =>
      set({ except: [...forward.except, ...(option.remaining ? option.zones([]) : [option.word('a zone')])] }),
    force_tcp: () => set({ transport: 'tcp' }),
    prefer_udp: () => forward.transport === 'tcp' || set({ transport: 'udp' }),
    policy: (option) => set({ policy: option.choice(['random', 'round_robin', 'sequential']) }),
    max_concurrent: (option) => set({ maxConcurrent: option.whole(0, MAX_TTL) }),
    max_fails: (option) => set({ health: { ...forward.health, maxFails: option.whole(0, MAX_TTL) } }),
    health_check: (option) => set({ health: readHealthCheck(option, forward.health) }),
    failfast_all_unhealthy_upstreams: () => set({ failFast: true }),
    failover(option) {
      forward.failover = readRcodes(option);
      if (forward.failover.includes(Rcode.NOERROR)) option.fail('NOERROR is no reason to fail over', 'remove it');
    },
    next: (option) => set({ next: readRcodes(option) }),
    next_on_nodata: () => set({ nextOnNodata: true }),
    expire: (option) => set({ idleMs: option.duration() }),
    max_age: (option) => set({ maxAgeMs: option.duration() }),
    read_timeout: (option) => set({ timeoutMs: option.duration() || undefined }),
    tls: (option) => set({ tls: readTlsFiles(option) }),
    tls_servername(option) {
      const serverName = option.parsed('a server name', parseName, 'correct it')?.slice(0, -1);
      forward.to = forward.to.map((target) =>
        target.kind === 'server' && target.tls ? { ...target, tls: { serverName, ...target.tls } } : target,
      );
    },
    max_idle_conns: (option) => option.withoutEffect('four idle connections are kept'),
    max_connect_attempts: (option) => option.withoutEffect('attempts end at the timeout'),
    resolver: (option) => option.withoutEffect('upstreams are addresses, so nothing is resolved'),
    doh_method(option) {
      const method = option.choice(['post', 'get']) === 'get' ? 'GET' : 'POST';
      if (!to.some((target) => target.kind === 'server' && target.tls?.https))
        option.notice('this has no effect: no upstream starts with https://');
      forward.to = forward.to.map((target) =>
        target.kind === 'server' && target.tls?.https
          ? { ...target, tls: { ...target.tls, https: { ...target.tls.https, method } } }
          : target,
      );
    },
    source_address: (option) => option.unsupported('remove it; the routing table picks the source'),
  });
  const hasTlsSettings = directive.statement.block?.some(({ words }) => words[0].text.startsWith('tls'));
  if (hasTlsSettings && !to.some((target) => target.kind === 'server' && target.tls)) {
    directive.warn(
      'its TLS options have no effect, since no upstream starts with tls:// or https://',
      'write tls://IP',
    );
  }
  return zones.map((from) => ({ ...forward, from }));
}
