import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { writeCniResult } from '../../scripts/lab/cni-cache.js';
import { externalName, list, service, slice } from '../../scripts/lab/objects.js';
import { a, cname, soa } from './replies.js';
import { startDaemon } from './running.js';
import { testLab } from './servers.js';

/** Each namespace has one pod, at this address. */
export const PODS = { 'sandbox-1': '10.244.0.11', 'sandbox-2': '10.244.0.12', bank: '10.244.0.13' };
export const NODE = '127.0.0.1';
export const STRANGER = '10.244.0.99';

export const SERVICES = {
  'default/kubernetes': '10.96.0.1',
  'default/other': '10.96.0.2',
  'sandbox-1/web': '10.96.1.1',
  'sandbox-2/web': '10.96.1.2',
  'bank/db': '10.96.2.1',
  'shared/cache': '10.96.3.1',
};
export const EXTERNAL_NAMES = {
  'sandbox-1/to-bank': 'db.bank.svc.cluster.local',
  'sandbox-1/to-nothing': 'nx.bank.svc.cluster.local',
  'sandbox-1/to-reverse': '1.2.96.10.in-addr.arpa',
  'sandbox-1/to-evil': 'c2.evil.example',
  'shared/mirror': 'cdn.example',
};
/** The upstream has these aliases. It denies a name with a label `nx` or an ending of the cluster's, and knows every other. */
export const ALIASES = {
  'www.packages.example': 'cdn.example',
  'cloaked.packages.example': 'hop.cdn.example',
  'hop.cdn.example': 'C2.Evil.Example',
  'inward.packages.example': 'to-bank.sandbox-1.svc.cluster.local',
};

export const CONFIG = {
  mode: 'Required',
  kubeDNSOverrides: {
    '.': { forwardDestination: 'VnetDNS' },
    'in-addr.arpa': { forwardDestination: 'ClusterCoreDNS' },
  },
};

export const RECORDS = list([
  ...Object.entries(SERVICES).map(([id, address]) => service(id, address)),
  ...Object.entries(EXTERNAL_NAMES).map(([id, target]) => externalName(id, target)),
  ...['sandbox-1', 'bank'].flatMap((space) => [
    service(`${space}/peers`, 'None'),
    slice(`${space}/peers`, ['one=10.244.9.9']),
  ]),
]);

export function upstream({ questions: [{ name, type }] }) {
  const answers = [];
  let last = name;
  for (; ALIASES[last.toLowerCase()] && (type !== 'CNAME' || answers.length === 0); last = ALIASES[last.toLowerCase()])
    answers.push(cname(last, ALIASES[last.toLowerCase()]));
  if (type === 'CNAME' && answers.length > 0) return { answers };
  if (/(^|\.)nx\.|\.(local|arpa|internal)$/i.test(last)) return { rcode: 'NXDOMAIN', answers, authorities: [soa()] };
  return type === 'A' ? { answers: [...answers, a(last, '192.0.2.1')] } : { answers, authorities: [soa()] };
}

export const isBlocked = ({ rcode, opt }) =>
  rcode === 'NXDOMAIN' && opt.options.some(({ code, data }) => code === 15 && data.readUInt16BE(0) === 15);

/** An agent with the cluster's records and the pods' names, or a resolver that follows the agents' file. */
export async function filtering(filters, { role, files = {}, flags, prepare } = {}) {
  const lab = testLab();
  const cniCache = lab.directory();
  for (const [space, address] of Object.entries(PODS)) writeCniResult(cniCache, `${space}/app`, [address]);
  for (const [name, text] of Object.entries(files)) lab.file(name, text);
  const write = (given) => lab.file('config', Array.isArray(given) ? { ...CONFIG, filters: given } : given);
  write(filters);
  const common = {
    lameduck: 0,
    records: lab.file('records.json', RECORDS),
    resolvConf: lab.file('resolv.conf', 'nameserver 10.0.0.1\nsearch ec2.internal\n'),
    ...(role === 'resolver' ? { config: undefined, agentConfig: join(lab.root, 'config') } : { cniCache }),
  };
  const start = () =>
    startDaemon(lab.root, {
      role,
      flags: { ...common, ...flags },
      prepare(world) {
        world.clock.wallNow = Date.now;
        world.fallback = upstream;
        prepare?.(world);
      },
    });
  const server = {
    lab,
    cniCache,
    world: await start(),
    /** `who` is a namespace or an address. */
    ask: (who, name, type = 'A', options = {}) =>
      server.world.ask(name, type, { client: PODS[who] ?? who, edns: 1232, ...options }),
    async outcome(...question) {
      const reply = await server.ask(...question);
      return isBlocked(reply) ? 'Blocked' : reply.rcode;
    },
    reload: () => server.world.daemon.reload(),
    edit: (given) => write(given) && server.reload(),
    async restart() {
      await server.world.stop();
      server.world = await start();
    },
    status: () => server.world.daemon.status(),
    left: () => server.world.asked.map(({ name }) => name.toLowerCase()),
  };
  onTestFinished(() => server.world.stop());
  return server;
}
