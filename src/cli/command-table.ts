import type { CommandName, FlagsOf } from './flags.js';

interface Definition<Name extends CommandName> {
  readonly summary: string;
  /** An argument that is one of a few words is written as in `<on|off>`. */
  readonly argument?: string;
  readonly example: string;
  /** A command's code is loaded only when the command is run. `run` returns the exit status. */
  load(): Promise<{ run(flags: FlagsOf<Name>, argument: string): Promise<number> }>;
}

export const COMMANDS: { readonly [Name in CommandName]: Definition<Name> } = {
  agent: {
    summary: 'serve the node-local cache',
    example: 'agent --config localdnsconfig.json --cluster-dns 10.96.0.10',
    load: () => import('./commands/agent.js'),
  },
  resolver: {
    summary: 'serve cluster DNS, in place of CoreDNS',
    example: 'resolver --records cluster.yaml --listen 127.0.0.1:5300',
    load: () => import('./commands/resolver.js'),
  },
  validate: {
    summary: 'check a localdnsconfig.json, a Corefile or their ConfigMap without serving it',
    argument: '<FILE>',
    example: 'validate localdnsconfig.json',
    load: () => import('./commands/validate.js'),
  },
  explain: {
    summary: 'walk one lookup as a pod would, and say why it ends as it does',
    argument: '<NAME>',
    example: 'explain db --pod shop/web-0 --resolver musl',
    load: () => import('./commands/explain.js'),
  },
  compare: {
    summary: "check that the agent gives the answers of today's cluster DNS",
    example: 'compare --names queries.log',
    load: () => import('./commands/compare.js'),
  },
  doctor: {
    summary: 'check a node, or a cluster, for what breaks DNS',
    example: 'doctor --kubeconfig ~/.kube/config',
    load: () => import('./commands/doctor.js'),
  },
  status: {
    summary: 'show the state of the running agent, or of every node',
    example: 'status --all-nodes',
    load: () => import('./commands/status.js'),
  },
  top: {
    summary: 'show the busiest clients and names, live',
    example: 'top --all-nodes',
    load: () => import('./commands/top.js'),
  },
  tail: {
    summary: 'stream queries as they are answered',
    example: 'tail --namespace shop --rcode SERVFAIL',
    load: () => import('./commands/tail.js'),
  },
  history: {
    summary: 'show what went wrong in the last day, and for which pod',
    example: 'history --all-nodes --since 2h --namespace shop',
    load: () => import('./commands/history.js'),
  },
  flush: {
    summary: 'drop a name, a zone or everything from the cache',
    argument: '[NAME]',
    example: 'flush --all-nodes --zone example.com',
    load: () => import('./commands/flush.js'),
  },
  'resolv-conf': {
    summary: 'print the resolv.conf that kubelet would write for a Pod',
    example: 'resolv-conf --pod pod.yaml --cluster-dns 169.254.10.11 \\\n    --node-resolv-conf /etc/resolv.conf',
    load: () => import('./commands/resolv-conf.js'),
  },
  probe: {
    summary: 'exit 0 if the agent of this container is ready',
    example: 'probe',
    load: () => import('./commands/probe.js'),
  },
  'node-dns': {
    summary: "point the node's own resolver at the agent, or back",
    argument: '<on|off>',
    example: 'node-dns on',
    load: () => import('./commands/node-dns.js'),
  },
  teardown: {
    summary: 'remove the link, its addresses and the rules',
    example: 'teardown',
    load: () => import('./commands/teardown.js'),
  },
  version: {
    summary: 'print the version of this program',
    example: 'version -o json',
    load: () => import('./commands/version.js'),
  },
  completion: {
    summary: "print the script that completes this program's words in a shell",
    argument: '<bash|zsh|fish>',
    example: 'completion fish >~/.config/fish/completions/neardns.fish',
    load: () => import('./commands/completion.js'),
  },
};
