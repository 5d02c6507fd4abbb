// What happens inside the virtual machine of the kernel tier. A boot and a start cost much there, so one boot runs
// every case, and the test file judges what each one saw.
import { mkdirSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { askAgent } from '../../src/admin/client.js';
import type { Status } from '../../src/admin/status.js';
import { Cgroup } from './cgroups.js';
import { whoAnswers } from './cluster-dns.js';
import { Host, Lab, messageOf, type Server, until } from './lab.js';
import { ADDRESS, buildNode, type NodeNetwork } from './netns.js';

/** Paths that the host has prepared: today's build, and the compiled upstream. */
interface Programs {
  bin: string;
  upstream: string;
}

const PATIENCE_MS = 30_000;
const PAUSE_MS = 300;
const LISTENERS = [ADDRESS.clusterListener, ADDRESS.kubeDns];

class Node {
  constructor(
    readonly lab: Lab,
    readonly network: NodeNetwork,
    private readonly bin: string,
  ) {}

  setMode(mode: string): string {
    return this.lab.file('localdnsconfig.json', { mode });
  }

  /** The agent holds the kube-dns address as well as its own. */
  startAgent(mode: string, host: Host = this.network.node): Promise<Server> {
    const flags = ['--cluster-listen', LISTENERS.join(), '--node-listen', 'none', '--cluster-dns', ADDRESS.clusterDns];
    const env = { KUBE_DNS_SERVICE_HOST: ADDRESS.kubeDns };
    const agent = host.launch(['agent', '--config', this.setMode(mode), ...flags], { bin: this.bin, env });
    return agent.waitFor(/serving DNS on|nothing is served/, PATIENCE_MS);
  }

  /** Waits for `who` to answer on each address, and returns who does in the end. */
  async answers(client: 'pod' | 'node', who: string, addresses = LISTENERS): Promise<string[]> {
    const seen: string[] = [];
    for (const [index, address] of addresses.entries()) {
      const check = async () => {
        seen[index] = await whoAnswers(this.network[client], address);
        return seen[index] === who;
      };
      await until(who, check, 10_000, PAUSE_MS).catch(() => undefined);
    }
    return seen;
  }

  /** Runs a case with these modules unloaded and their files renamed. */
  async without<Result>(modules: readonly string[], run: () => Promise<Result>): Promise<Result> {
    const directory = join('/lib/modules', readdirSync('/lib/modules')[0], 'kernel/net/netfilter');
    const files = modules.map((name) => join(directory, `${name}.ko`));
    await this.network.node.attempt(['nft', 'delete', 'table', 'inet', 'neardns']);
    for (const file of files) renameSync(file, `${file}.hidden`);
    // The kernel frees a deleted table's rules a moment later, and until then their modules are in use.
    const unload = async () => {
      await this.lab.attempt(['rmmod', ...modules]);
      return !readdirSync('/sys/module').some((name) => modules.includes(name));
    };
    await until('the modules to be unloaded', unload, PATIENCE_MS, PAUSE_MS);
    return run().finally(() => files.map((file) => renameSync(`${file}.hidden`, file)));
  }
}

/** The `status` command would start Node again, which takes seconds here. */
const statusOf = ({ stateDir }: Server) =>
  askAgent<Status>({ stateDir, timeoutMs: PATIENCE_MS }, { command: 'status' });

async function observe(node: Node, agent: Server, addresses?: string[]) {
  const serving = await node.answers('pod', 'agent', addresses);
  const { ready, host, cache } = await statusOf(agent);
  const rules = await node.network.node.run(['nft', '--terse', 'list', 'table', 'inet', 'neardns']);
  const missing = host?.missingFeatures.map(({ feature }) => feature);
  return { serving, ready, missing, rules, cacheBytes: cache.maxBytes, log: agent.output };
}

async function withoutSocket(node: Node) {
  const agent = await node.startAgent('Preferred');
  const preferred = await node.answers('pod', 'upstream');
  node.setMode('Required');
  const seen = await observe(node, agent);
  await agent.stop();
  return { ...seen, preferred, stopped: await node.answers('pod', 'upstream') };
}

async function withoutExtras(node: Node) {
  const agent = await node.startAgent('Required');
  const seen = await observe(node, agent);
  await agent.stop('SIGKILL');
  return { ...seen, killed: await node.answers('pod', 'upstream') };
}

/** Without NOTRACK, kube-proxy takes the kube-dns address even while the agent runs. */
async function withoutConntrack(node: Node) {
  const agent = await node.startAgent('Required');
  const seen = await observe(node, agent, [ADDRESS.clusterListener]);
  await agent.stop('SIGKILL');
  return { ...seen, killed: await node.answers('pod', 'upstream', [ADDRESS.kubeDns]) };
}

/** What kube-proxy sets up in IPVS mode. kube-proxy also masquerades the node's own queries, whose source is the Service. */
async function startIpvs({ node }: NodeNetwork): Promise<void> {
  const services = [ADDRESS.clusterDns, ADDRESS.kubeDns];
  await node.nft(`delete table inet services
    table ip ipvs { chain c { type nat hook postrouting priority 100; ip saddr 10.96.0.0/16 oif != lo masquerade; }; }`);
  const input = services.map(
    (address) => `-A -u ${address}:53 -s rr\n-a -u ${address}:53 -r ${ADDRESS.resolver}:53 -m\n`,
  );
  await node.run(['ipvsadm', '--restore'], { input: input.join('') });
  await node.run(['sysctl', '-qw', 'net.ipv4.vs.conntrack=1']);
  node.ip('link add kube-ipvs0 type dummy', ...services.map((address) => `address add ${address}/32 dev kube-ipvs0`));
}

/** The memory limit is on the parent of the agent's control group, as when only the pod has one. */
async function withEveryModule(node: Node) {
  const { lab, network } = node;
  const pod = new Cgroup(lab).limitMemory(148 * 2 ** 20);
  mkdirSync(join(pod.paths[0], 'agent'));
  const confined = new Host(lab, [...pod.joining('agent'), ...network.node.prefix]);
  const agent = await node.startAgent('Required', confined);
  const seen = await observe(node, agent);
  const showLink = () => network.node.run(['ip', '-details', 'address', 'show', 'nodelocaldns']);
  const link = await showLink();

  await startIpvs(network);
  const fromHost = await node.answers('node', 'upstream', [ADDRESS.kubeDns]);
  const fromPod = await node.answers('pod', 'upstream', [ADDRESS.kubeDns]);
  const ownAddress = await node.answers('pod', 'agent', [ADDRESS.clusterListener]);
  const { whyNotReady } = await statusOf(agent);
  await agent.stop('SIGKILL');
  const killed = [...(await node.answers('pod', 'upstream')), ...(await node.answers('node', 'upstream'))];
  return { ...seen, link, ipvs: { fromHost, fromPod, ownAddress, whyNotReady, killed, link: await showLink() } };
}

/** Cluster DNS is the lab's plain upstream here, so `upstream` means that the fallback or kube-proxy answered. */
export async function runCases({ bin, upstream }: Programs) {
  const lab = new Lab();
  const network = await buildNode(lab);
  await network.cluster.start([upstream, ADDRESS.resolver, 53]).waitFor(/listening/);
  const node = new Node(lab, network, bin);
  const attempt = <Result>(modules: string[], run: () => Promise<Result>) =>
    node.without(modules, run).catch((error) => ({ error: messageOf(error) }));
  return {
    noConntrack: await attempt(['nft_ct'], () => withoutConntrack(node)),
    noExtras: await attempt(['nft_limit', 'nft_objref', 'nft_masq', 'nft_fib_inet'], () => withoutExtras(node)),
    noSocket: await attempt(['nft_socket'], () => withoutSocket(node)),
    complete: await attempt([], () => withEveryModule(node)),
  };
}
