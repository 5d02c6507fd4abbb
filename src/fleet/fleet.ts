import type { V1Pod } from '@kubernetes/client-node';
import { FROZEN_AFTER_MS } from '../admin/client.js';
import type { AdminRequest } from '../admin/commands.js';
import type { SessionReply } from '../admin/serve-session.js';
import { Session } from '../admin/session.js';
import { refuseOlder } from '../admin/version.js';
import { systemClock } from '../base/clock.js';
import { type ErrorCode, OperatorError } from '../base/errors.js';
import { parseJson } from '../base/fields.js';
import { closest, LineReader, quote } from '../base/text.js';
import { MIB } from '../base/units.js';
import { ApiClient } from '../kube/client.js';
import { ClusterReader, describeApiFault, findKubeconfig, formatLabels, isForbidden } from '../kube/cluster-reader.js';
import { type Container, type ExecOptions, type Exit, NotStarted, PodExec } from '../kube/exec.js';
import { AGENT_LABELS, type Agent, onePerNode, toAgents } from './agents.js';

interface FleetOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly agentNamespace?: string;
  /** Without a list of nodes, every node is meant. */
  readonly node?: readonly string[];
  /** Each node may take this many milliseconds. */
  readonly requestTimeout?: number;
}

type Target = Container & Partial<Pick<Agent, 'notRunning'>>;

const REQUEST_TIMEOUT_MS = 15_000;
const MAX_OUTPUT_LENGTH = 16 * MIB;
const KILLED_EXIT_CODE = 137;
const PROBE = '/app/build/neardns-probe';

/** A node words these errors for someone who is beside its agent. */
const REASONS: Partial<Record<ErrorCode, string>> = {
  'not-running': 'its agent is starting or stopping',
  frozen: 'its agent runs but does not answer, so it may be frozen',
};

function refuseOverlong(output: string): void {
  if (output.length > MAX_OUTPUT_LENGTH) throw new OperatorError(`its answer is over ${MAX_OUTPUT_LENGTH / MIB} MiB`);
}

/** Parses what a node printed, and throws if that is an error. A command and the agent's socket word one differently. */
export function readAnswer<T>(text: string): T {
  const answer = parseJson(text);
  if (answer === undefined) throw new OperatorError(`its answer is not JSON: ${quote(text)}`);
  const { error, code: agentCode } = Object(answer);
  const { code, message }: { code?: ErrorCode; message: string } =
    typeof error === 'string' ? { code: agentCode ?? 'failed', message: error } : Object(error);
  if (code) throw new OperatorError(REASONS[code] ?? message, code);
  return answer as T;
}

/** Says why a command ended that printed neither an answer nor an error. */
export function faultOf({ exitCode, stderr }: Exit): OperatorError {
  if (exitCode === KILLED_EXIT_CODE)
    return new OperatorError('the command was killed: its container has stopped, or is out of memory');
  return new OperatorError(stderr.trim() || `the command ended with status ${exitCode}`);
}

/** A Fleet reaches the agents of one cluster through its API server, with the user's own rights. */
export class Fleet {
  readonly reader: ClusterReader;
  private readonly podExec: PodExec;
  readonly timeoutMs: number;

  private constructor(
    private readonly api: ApiClient,
    readonly options: FleetOptions,
  ) {
    this.reader = new ClusterReader(api);
    this.podExec = new PodExec(api, systemClock);
    this.timeoutMs = options.requestTimeout ?? REQUEST_TIMEOUT_MS;
  }

  /** Reads the kubeconfig, and sends no request yet. */
  static async connect(options: FleetOptions): Promise<Fleet> {
    const kubeconfig = findKubeconfig(options.kubeconfig);
    if (!kubeconfig && !process.env.KUBERNETES_SERVICE_HOST)
      throw new OperatorError('there is no kubeconfig in $KUBECONFIG or ~/.kube/config: give --kubeconfig');
    const api = await ApiClient.connect({ kubeconfig, context: options.context }, systemClock).catch((error) => {
      throw kubeconfig
        ? error
        : new OperatorError('this pod has no kubeconfig and no token: run this from your own machine');
    });
    return new Fleet(api, options);
  }

  get defaultNamespace(): string {
    return this.api.credentials.namespace;
  }

  /** Turns the failure of a request that a command cannot do without into a message for the operator. */
  async need<T>(what: string, request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      if (error instanceof OperatorError) throw error;
      const fault = describeApiFault(error);
      if (isForbidden(error)) throw new OperatorError(`cannot read ${what}: ${fault}`, 'forbidden');
      throw new OperatorError(`cannot read ${what} at ${this.api.server}: ${fault}`, 'unreachable');
    }
  }

  /** Lists objects of one kind in `--agent-namespace`, or else wherever the user may list them. */
  async listOurs<T>(list: (scope: string) => Promise<T[]>): Promise<T[]> {
    const { agentNamespace } = this.options;
    if (agentNamespace) return list(`/namespaces/${agentNamespace}`);
    return list('').catch(async (error) => {
      const usual = isForbidden(error) ? [...new Set(['kube-system', this.defaultNamespace])] : [];
      const found = (await Promise.all(usual.map((name) => list(`/namespaces/${name}`).catch(() => [])))).flat();
      if (found.length === 0) throw error;
      return found;
    });
  }

  /** Lists the agents' pods on the chosen nodes, of which a rollout puts two on a node. Throws if there is none. */
  async pods(nodes = this.options.node): Promise<Agent[]> {
    const { agentNamespace } = this.options;
    const listed = this.listOurs((scope) => this.reader.list<V1Pod>(`/api/v1${scope}/pods`, AGENT_LABELS));
    const all = toAgents(await this.need("the agents' pods", listed));
    if (all.length === 0) {
      const label = `has the label ${formatLabels(AGENT_LABELS)}`;
      throw new OperatorError(
        agentNamespace
          ? `no pod in the namespace ${agentNamespace} ${label}: name the agents' own namespace, or none to look in all`
          : `no agent is installed at ${this.api.server}: no pod in any namespace ${label}`,
      );
    }
    const known = all.map(({ node }) => node);
    const missing = nodes?.find((node) => !known.includes(node));
    if (missing !== undefined) {
      const near = closest(missing, known);
      const fix = near ? `did you mean "${near}"?` : '"neardns status --all-nodes" names the nodes that have none';
      throw new OperatorError(`there is no agent on a node named ${quote(missing)}: ${fix}`);
    }
    return nodes ? all.filter(({ node }) => nodes.includes(node)) : all;
  }

  /** Lists one agent for each chosen node. Throws if there is none. */
  async agents(nodes = this.options.node): Promise<Agent[]> {
    return onePerNode(await this.pods(nodes));
  }

  timedOut(timeoutMs = this.timeoutMs): OperatorError {
    return new OperatorError(`no answer within ${timeoutMs / 1000}s`, 'timeout');
  }

  /** Runs any program in a container, for as long as `options.signal` lets it. */
  async stream(agent: Target, command: readonly string[], options: ExecOptions): Promise<Exit> {
    if (agent.notRunning) throw new OperatorError(`its agent is not running: ${agent.notRunning}`, 'not-running');
    return this.podExec.run(agent, command, options);
  }

  /** Runs any program in a container, and collects its output. */
  run(agent: Target, command: readonly string[], timeoutMs = this.timeoutMs): Promise<Exit & { stdout: string }> {
    return this.collect((options) => this.stream(agent, command, options), timeoutMs);
  }

  /** Passes a request to the agent's socket. `onStdout` gets the agent's own lines, for as long as `signal` lets it. */
  async relay(agent: Agent, request: AdminRequest, options: ExecOptions): Promise<Exit> {
    // A lookup may be slow with an agent that is not frozen.
    const patienceMs = request.command === 'trace' ? this.timeoutMs : FROZEN_AFTER_MS;
    const words = ['--send', JSON.stringify(request), '--timeout', `${Math.ceil(patienceMs / 1000)}s`];
    if (options.holdStdin) words.push('--until-eof');
    let hasOutput = false;
    const onStdout = (text: string) => {
      hasOutput = true;
      return options.onStdout(text);
    };
    const native = await this.stream(agent, [PROBE, ...words], { ...options, onStdout }).catch((error) => {
      if (!(error instanceof NotStarted)) throw error;
    });
    if (native && hasOutput) return native;
    // Only our own image of this version has that program.
    await this.checkVersion(agent);
    return this.stream(agent, ['neardns', 'probe', ...words], options);
  }

  /** Asks the agent itself, without starting Node in its container. */
  async request<T>(agent: Agent, request: AdminRequest, timeoutMs = this.timeoutMs): Promise<T> {
    const exit = await this.collect((options) => this.relay(agent, request, options), timeoutMs);
    if (exit.stdout === '') throw faultOf(exit);
    return readAnswer<{ result: T }>(exit.stdout)?.result;
  }

  /** Streams what a container has logged in the last `windowMs`. */
  async *log({ namespace, pod, container }: Container, windowMs: number): AsyncGenerator<string> {
    const query = new URLSearchParams({ container, sinceSeconds: String(Math.ceil(windowMs / 1000)) });
    const signal = AbortSignal.timeout(this.timeoutMs);
    try {
      yield* await this.api.open(`/api/v1/namespaces/${namespace}/pods/${pod}/log?${query}`, this.timeoutMs, signal);
    } catch (error) {
      throw signal.aborted ? this.timedOut() : error;
    }
  }

  /** Opens a session with the agent, in one process of its container. */
  session(agent: Agent): Promise<Session> {
    return Session.open(async ({ connect, receive }) => {
      const abort = new AbortController();
      const close = (): void => abort.abort();
      const reader = new LineReader();
      const onStdout = (text: string): undefined => {
        for (const line of reader.push(text)) receive(readAnswer<{ result: SessionReply }>(line).result);
        refuseOverlong(reader.rest);
      };
      const onOpen = (write: (text: string) => void): void => connect({ write, close });
      connect({ write: () => undefined, close });
      const exit = await this.relay(
        agent,
        { command: 'session' },
        { signal: abort.signal, holdStdin: true, onOpen, onStdout },
      );
      if (exit.exitCode !== 0) throw faultOf(exit);
    });
  }

  private async collect(start: (options: ExecOptions) => Promise<Exit>, timeoutMs: number) {
    const abort = new AbortController();
    const cancel = systemClock.after(timeoutMs, () => abort.abort(this.timedOut(timeoutMs)));
    let stdout = '';
    const onStdout = (text: string): undefined => {
      stdout += text;
      refuseOverlong(stdout);
    };
    const exit = await start({ signal: abort.signal, onStdout }).finally(cancel);
    return { ...exit, stdout };
  }

  /** Throws if the agent runs an older version. The node is asked for its version unless it has reported one. */
  async checkVersion(agent: Agent, reported?: string): Promise<void> {
    refuseOlder(reported ?? (await this.run(agent, ['neardns', '--version'])).stdout.trim());
  }

  /** Runs `neardns ARGS` with `--json` on one agent. The exit status is ignored, because findings make it 1. */
  async ask<T>(agent: Agent, [name, ...rest]: readonly string[], timeoutMs?: number): Promise<T> {
    const result = await this.run(agent, ['neardns', name, '--json', ...rest], timeoutMs);
    if (result.stdout !== '') return readAnswer(result.stdout);
    await this.checkVersion(agent);
    throw faultOf(result);
  }
}
