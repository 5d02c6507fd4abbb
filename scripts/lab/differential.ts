// Puts the shipped agent and resolver in front of a real CoreDNS, and compares their answers with its own. It runs in a
// network namespace, through `Host.call`. A dead agent is imitated by asking its fallback from the pod's address.
import { createHash } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname } from 'node:path';
import dnsPacket, { type Answer, type RecordType } from 'dns-packet';
import { askAgent } from '../../src/admin/client.js';
import type { Status } from '../../src/admin/status.js';
import { describe, encodeQuery, exchange, framed, onFrames, type Reply } from './client.js';
import { Host, Lab, listeningOnlyOn, type Server, until } from './lab.js';

export const SERVERS = {
  node: '192.0.2.53',
  corp: '192.0.2.54',
  other: '192.0.2.55',
  own: '192.0.2.56',
  sidecar: '192.0.2.57',
};
export const PODS = ['10.244.0.2', '10.244.0.3'];
export const COREDNS = '10.244.1.2';
/** A container beside CoreDNS listens here, on the loopback of CoreDNS's pod. */
export const SIDECAR = '127.0.0.1:5300';
export const LAYOUTS = ['base', 'embedded', 'coredns', 'own name servers', 'another ConfigMap'] as const;
export const agentOf = (layout: number): string => `169.254.10.${11 + layout}`;
export const resolverOf = (layout: number): string => `10.96.0.${53 + layout}`;

type Files = Record<string, string>;

export interface Cluster {
  layout: (typeof LAYOUTS)[number];
  variables: Record<string, string>;
  shared: Files;
  private: Files;
}

export interface Surroundings {
  /** The words that run a command in CoreDNS's network namespace. */
  prefix: string[];
  /** The directory of CoreDNS's service account, and the variables that lead to the API server. */
  account: string;
  apiVariables: Record<string, string>;
  records: string;
  agentConfig: string;
  /** The variables that the manifests give each program. */
  shipped: Record<'agent' | 'resolver', Record<string, string>>;
  questions: string[];
}

export interface Result {
  /** CoreDNS itself refused the Corefile. */
  isRefused?: true;
  differences: string[];
  /** How many kinds of names took a shortcut: 0, 1 or 2. */
  shortcuts: number;
}

const SOA: Answer = {
  type: 'SOA',
  name: 'example',
  ttl: 300,
  data: { mname: 'ns.example', rname: 'root.example', minimum: 300 },
};

/** Each server gives addresses of its own, so an answer shows where it came from. */
function answerOf(server: string, name: string, type: string): { rcode: number; answers: Answer[] } {
  const addresses = (owner: string): Answer[] =>
    [3, 1, 2].map((host) => ({ type: 'A', name: owner, ttl: 300, data: `203.0.${server.split('.')[3]}.${host}` }));
  const alias = (data: string): Answer => ({ type: 'CNAME', name, ttl: 300, data });
  if (name.startsWith('nope.') || name.includes('cluster.local')) return { rcode: 3, answers: [] };
  if (name.startsWith('dangling.')) return { rcode: 3, answers: [alias('web.demo.svc.cluster.local')] };
  if (name.startsWith('astray.')) return { rcode: 0, answers: [alias('db.example'), ...addresses('other.example')] };
  if (type === 'SOA') return { rcode: 0, answers: [SOA] };
  if (type === 'PTR') return { rcode: 0, answers: [{ type, name, ttl: 300, data: `at-${server}.example` }] };
  if (type !== 'A') return { rcode: 0, answers: [] };
  return {
    rcode: 0,
    answers: name.startsWith('alias.') ? [alias('db.corp.example'), ...addresses('db.corp.example')] : addresses(name),
  };
}

/** The servers act as validating resolvers do. Nothing checks these signatures, so they need not be real. */
function signed(records: Answer[]): Answer[] {
  const sets = new Map(records.map((record) => [`${record.name} ${record.type}`, record]));
  const signatures = [...sets].map(([set, { name, type }]): Answer => {
    const times = { originalTTL: 300, inception: 0, expiration: 2 ** 31 - 1 };
    const key = { algorithm: 13, keyTag: 1, signersName: 'example', signature: Buffer.from(set.toLowerCase()) };
    return { type: 'RRSIG', name, ttl: 300, data: { typeCovered: type, labels: 2, ...times, ...key } };
  });
  return [...records, ...signatures];
}

/** Starts the servers, and returns the set in which they note each server and name that is asked. */
async function startServers(): Promise<Set<string>> {
  const reached = new Set<string>();
  for (const server of Object.values(SERVERS)) {
    const respond = (bytes: Buffer): Buffer => {
      const { id, flags = 0, flag_ad, questions = [], additionals = [] } = dnsPacket.decode(bytes);
      const [{ name, type }] = questions;
      // Health checks, probes for loops and an agent's search for cluster DNS are no client's queries.
      const isOwn = type === 'NS' || type === 'HINFO' || /^(\d+\.0\.96|2\.1\.244)\.10\./.test(name);
      // Our engine checks the denial of an ExternalName's target against its other type of address.
      const isRecheck = type === 'AAAA' && name === 'db.corp.example';
      if (!isOwn && !isRecheck) reached.add(`${server} for ${name.toLowerCase()}`);
      const { rcode, answers } = answerOf(server, name, type);
      const authorities = rcode !== 0 || answers.length === 0 ? [SOA] : [];
      const isDnssec = additionals.some((record) => record.type === 'OPT' && record.flag_do);
      const validated = isDnssec || flag_ad ? dnsPacket.AUTHENTIC_DATA : 0;
      return dnsPacket.encode({
        type: 'response',
        id,
        flags: dnsPacket.RECURSION_AVAILABLE | (flags & dnsPacket.RECURSION_DESIRED) | validated | rcode,
        questions,
        answers: isDnssec ? signed(answers) : answers,
        authorities: isDnssec ? signed(authorities) : authorities,
      });
    };
    const udp = createSocket('udp4').on('message', (bytes, from) => udp.send(respond(bytes), from.port, from.address));
    const tcp = createServer((socket) =>
      onFrames(
        socket.on('error', () => {}),
        (bytes) => socket.write(framed(respond(bytes))),
      ),
    );
    await Promise.all([once(udp.bind(53, server), 'listening'), once(tcp.listen(53, server), 'listening')]);
  }
  return reached;
}

async function askAs(pod: string, server: string, question: string): Promise<Reply> {
  const [name, type = 'A', extra] = question.split(' ');
  const query = encodeQuery(name, type as RecordType, {
    edns: pod === PODS[0] ? 1232 : undefined,
    dnssecOk: extra === '+do',
    flags: extra === '+ad' ? dnsPacket.AUTHENTIC_DATA : 0,
  });
  return describe(await exchange(server, query, { from: pod, timeoutMs: 20_000 }));
}

/** The longest time for which a client may keep the reply. */
function longestTtl({ answer, authority = [] }: Reply): number {
  const denials = answer.length > 0 ? [] : authority.filter((record) => record.includes(' SOA '));
  const ttls = [...answer, ...denials].map((record) => {
    const words = record.split(' ');
    return words[3] === 'SOA' ? Math.min(Number(words[1]), Number(words.at(-1))) : Number(words[1]);
  });
  return Math.max(0, ...ttls);
}

/** The rcode, the flags, each answer record with its owner, and every signature. */
function summaryOf(
  { rcode, flags = [], answer, authority = [] }: Reply,
  isOrdered: boolean,
  ignored: string[],
): string {
  const isSignature = (record: string): boolean => record.includes(' in rrsig ');
  const records = answer.map((record) => record.replace(/ \d+ /, ' ').toLowerCase());
  const proofs = authority.map((record) => record.replace(/ \d+ /, ' ').toLowerCase());
  const data = records.filter((record) => !isSignature(record));
  const signatures = [...records, ...proofs].filter(isSignature).sort();
  const compared = flags.filter((flag) => !ignored.includes(flag));
  return [rcode, ...compared, ...(isOrdered ? data : data.toSorted()), ...signatures].join(', ');
}

interface Traits {
  rotates: boolean;
  caches: boolean;
}

/** Says how a reply differs from CoreDNS's, leaving out what docs/internals/conformance.md lists. */
function differenceOf(question: string, theirs: Reply, ours: Reply, { rotates, caches }: Traits): string | undefined {
  const addresses = ({ answer }: Reply) => answer.filter((record) => record.includes(' IN A '));
  // An ExternalName whose target has no address keeps the target's rcode.
  if (question.startsWith('ext.') && addresses(theirs).length + addresses(ours).length === 0) return undefined;
  const isOrdered = !rotates && !question.includes('cluster.local');
  // Without DO, the cache of CoreDNS 1.8.4 sets AD on every miss and on no hit.
  const ignored = ['aa', 'ra', ...(caches && !question.endsWith('+do') ? ['ad'] : [])];
  const [wanted, got] = [theirs, ours].map((reply) => summaryOf(reply, isOrdered, ignored));
  if (wanted !== got) return `${got}, not ${wanted}`;
  return longestTtl(ours) > longestTtl(theirs) ? `a TTL of ${longestTtl(ours)}, not ${longestTtl(theirs)}` : undefined;
}

class Bench {
  private readonly lab = new Lab();
  /** Both pods have the Corefile here. CoreDNS's has another directory mounted over it. */
  private readonly directory = this.lab.directory();
  private readonly running = new Map<number, Server[]>();

  constructor(
    private readonly surroundings: Surroundings,
    private readonly reached: Set<string>,
  ) {}

  async compare(cluster: Cluster): Promise<Result> {
    const layout = LAYOUTS.indexOf(cluster.layout);
    // The comment makes each Corefile new, so its digest tells when all the files have been read.
    this.write(this.directory, { ...cluster.shared, Corefile: `${cluster.shared.Corefile}\n# ${performance.now()}` });
    const [coredns, ours] = await Promise.all([this.startCoreDns(cluster), this.follow(layout)]);
    if (!coredns.running) return { isRefused: true, differences: [], shortcuts: 0 };
    // docs/internals/conformance.md says what cannot be known of an unseen Corefile, an unseen block or a view.
    const text = Object.values(cluster.shared).join();
    const isBlind = cluster.layout === 'another ConfigMap';
    const hasUnseenBlocks = isBlind || /private\/\*\.server|^\{\$|^view /m.test(text);
    const caches = [text, ...Object.values(cluster.private ?? {})].join().includes('cache');
    const traits = { rotates: isBlind || text.includes('loadbalance'), caches };
    // The acls with networks bar the second pod. CoreDNS judges neither `local`'s names nor a cached alias's target.
    const isComparable = (pod: string, question: string): boolean =>
      pod === PODS[0] || !text.includes(' net ') || !(hasUnseenBlocks || /^(ext\.|localhost)/.test(question));
    const asked = PODS.flatMap((pod) =>
      this.surroundings.questions.flatMap((question) => (isComparable(pod, question) ? [{ pod, question }] : [])),
    );
    const askAll = async (server: string) => {
      this.reached.clear();
      const replies: Reply[] = [];
      for (const { pod, question } of asked) replies.push(await askAs(pod, server, question));
      return { replies, reached: [...this.reached] };
    };
    const theirs = await askAll(COREDNS);
    const paths = { alive: agentOf(layout), ...(ours.length > 1 && { dead: resolverOf(layout) }) };
    const differences: string[] = [];
    for (const [state, server] of Object.entries(paths)) {
      const { replies, reached } = await askAll(server);
      for (const [index, { pod, question }] of asked.entries()) {
        const difference = differenceOf(question, theirs.replies[index], replies[index], traits);
        if (difference) differences.push(`${state}: ${question} gives ${pod} ${difference}`);
      }
      differences.push(
        ...reached.filter((each) => !theirs.reached.includes(each)).map((each) => `${state}: asked ${each}`),
      );
    }
    const { routes } = await askAgent<Status>(ours[0], { command: 'status' });
    await coredns.stop('SIGKILL');
    return { differences, shortcuts: new Set(routes.flatMap(({ shortcut, to }) => (shortcut ? [to] : []))).size };
  }

  close(): void {
    this.lab.close();
  }

  private write(directory: string, files: Files): void {
    rmSync(`${directory}/custom`, { recursive: true, force: true });
    mkdirSync(`${directory}/custom`);
    for (const [name, text] of Object.entries(files))
      this.lab.file(`${directory}/${name}`, text.replaceAll('DIR', this.directory));
  }

  private async startCoreDns(cluster: Cluster) {
    const { lab, surroundings } = this;
    const volume = lab.directory();
    this.write(volume, { ...cluster.shared, ...cluster.private });
    const nameserver = cluster.layout === 'own name servers' ? SERVERS.own : SERVERS.node;
    const mounts = {
      [this.directory]: volume,
      '/etc/resolv.conf': lab.file('resolv.conf', `nameserver ${nameserver}\n`),
      '/etc/hosts': lab.file('hosts', '10.1.0.2 registry.example\n'),
      '/run/secrets/kubernetes.io/serviceaccount': surroundings.account,
    };
    const script = [
      'mount -t tmpfs none /run && mkdir -p /run/secrets/kubernetes.io/serviceaccount',
      ...Object.entries(mounts).map(([target, source]) => `mount --bind ${source} ${target}`),
      `exec coredns -conf ${this.directory}/Corefile`,
    ].join(' && ');
    const env = { ...surroundings.apiVariables, ...cluster.variables };
    const coredns = new Host(lab, surroundings.prefix).start(['unshare', '--mount', 'sh', '-c', script], { env });
    // CoreDNS prints its version once it has the cluster's records and listens.
    await until('CoreDNS', () => coredns.stdout.includes('CoreDNS-') || !coredns.running, 60_000, 10);
    return coredns;
  }

  /** Returns the layout's agent, and its resolver if it has one, once they follow the present files from a cold cache. */
  private async follow(layout: number): Promise<Server[]> {
    const servers = this.running.get(layout) ?? (await this.start(layout));
    this.running.set(layout, servers);
    for (const server of servers.toReversed()) server.signal('SIGHUP');
    for (const server of servers.toReversed()) {
      await until('the new Corefile', () => this.hasRead(server, layout), 60_000, 10);
      await askAgent(server, { command: 'flush', name: '.', below: true });
    }
    return servers;
  }

  private async hasRead(server: Server, layout: number): Promise<boolean> {
    const { configuration, ready } = await askAgent<Status>(server, { command: 'status' });
    const files = configuration.files.filter(({ path }) => path.startsWith(this.directory));
    const digestOf = (path: string) =>
      existsSync(path)
        ? createHash('sha256')
            .update(JSON.stringify(readFileSync(path, 'utf8')))
            .digest('hex')
        : undefined;
    return (
      ready &&
      (LAYOUTS[layout] === 'another ConfigMap' ||
        (files.length > 0 && files.every(({ path, digest }) => digest === digestOf(path))))
    );
  }

  private start(layout: number): Promise<Server[]> {
    const { shipped, records, agentConfig } = this.surroundings;
    const name = LAYOUTS[layout];
    const hasResolver = name !== 'embedded' && name !== 'coredns';
    const common = {
      NEARDNS_CLUSTER_COREFILE: `${name === 'another ConfigMap' ? dirname(this.directory) : this.directory}/Corefile`,
      // The chart sets this variable when it finds a dnsConfig.
      NEARDNS_CLUSTER_COREFILE_PRIVATE: name === 'own name servers' ? '/etc/resolv.conf' : '',
      KUBE_DNS_SERVICE_HOST: COREDNS,
      NODE_LOCAL_DNS_COREDNS_SERVICE_HOST: COREDNS,
    };
    const serve = (role: 'agent' | 'resolver', address: string, flags: string[], env: object) => {
      const stateDir = this.lab.directory();
      const variables = { ...shipped[role], ...common, ...env, NEARDNS_STATE_DIR: stateDir };
      return this.lab.serve([role, '--metrics-listen', `${address}:9153`, ...flags], { stateDir, env: variables });
    };
    const [agent, resolver] = [agentOf(layout), resolverOf(layout)];
    return Promise.all([
      serve('agent', agent, [...listeningOnlyOn(agent), ...(name === 'embedded' ? ['--records', records] : [])], {
        NEARDNS_CONFIG: agentConfig,
        NEARDNS_CLUSTER_DNS: hasResolver ? resolver : COREDNS,
      }),
      ...(hasResolver
        ? [
            serve('resolver', resolver, ['--listen', resolver, '--records', records], {
              NEARDNS_AGENT_CONFIG: agentConfig,
            }),
          ]
        : []),
    ]);
  }
}

export async function compareAll(clusters: Cluster[], surroundings: Surroundings): Promise<Result[]> {
  const bench = new Bench(surroundings, await startServers());
  const results: Result[] = [];
  try {
    for (const cluster of clusters) results.push(await bench.compare(cluster));
  } finally {
    bench.close();
  }
  return results;
}
