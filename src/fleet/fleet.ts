import { systemClock } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import { closest, quote, suggest } from '../base/text.js';
import { MIB } from '../base/units.js';
import { ClusterReader, describeApiFault, findKubeconfig, formatLabels, isForbidden } from '../kube/cluster-reader.js';
import { loadCredentials } from '../kube/credentials.js';
import { type Container, type ExecOptions, type Exit, PodExec } from '../kube/exec.js';
import { AGENT_LABELS, type Agent, findAgents, onePerNode } from './agents.js';
import { fanOut, NodeFault, type NodeResult, type Progress } from './fan-out.js';

export interface FleetOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly agentNamespace?: string;
  /** Without this, every node is meant. */
  readonly node?: readonly string[];
  /** How many milliseconds one node may take. */
  readonly requestTimeout?: number;
}

type Target = Container & Partial<Pick<Agent, 'notRunning'>>;

const REQUEST_TIMEOUT_MS = 15_000;
const MAX_OUTPUT_LENGTH = 16 * MIB;
/** The exit status after SIGKILL. */
const KILLED = 137;

/** Says why a command that gave no answer ended. */
export function faultOf({ exitCode, stderr }: Exit): NodeFault {
  const [, unknown] = /^error: unknown (?:option|command) '(.*?)'/m.exec(stderr) ?? [];
  if (unknown) return new NodeFault('older', `its agent is of an older version, which has no ${unknown}`);
  if (exitCode === KILLED)
    return new NodeFault('failed', 'the command was killed: its container has stopped, or is out of memory');
  // A command's notices come before its error.
  const said = stderr.replace(/^[\s\S]*^neardns: /m, '').trim();
  if (said.startsWith('no agent is running')) return new NodeFault('not-running', 'its agent is starting or stopping');
  if (said.endsWith('it may be frozen'))
    return new NodeFault('frozen', 'its agent runs but does not answer, so it may be frozen');
  return new NodeFault('failed', said || `the command ended with status ${exitCode}`);
}

/** The agents of one cluster, reached through its API server with the user's own rights. */
export class Fleet {
  readonly timeoutMs: number;

  private constructor(
    readonly reader: ClusterReader,
    private readonly podExec: PodExec,
    readonly server: string,
    /** The namespace of the kubeconfig's context. */
    readonly defaultNamespace: string,
    readonly options: FleetOptions,
  ) {
    this.timeoutMs = options.requestTimeout ?? REQUEST_TIMEOUT_MS;
  }

  /** Reads the kubeconfig. It sends no request yet. */
  static async connect(options: FleetOptions): Promise<Fleet> {
    const { context } = options;
    const kubeconfig = findKubeconfig(options.kubeconfig);
    if (!kubeconfig && !process.env.KUBERNETES_SERVICE_HOST)
      throw new OperatorError('there is no kubeconfig in $KUBECONFIG or ~/.kube/config: give --kubeconfig');
    const credentials = await loadCredentials({ kubeconfig, context }).catch(async (error) => {
      if (!kubeconfig)
        throw new OperatorError('this pod has no kubeconfig and no token: run this from your own machine');
      const known = (await loadCredentials({ kubeconfig }).catch(() => undefined))?.contexts.map(({ name }) => name);
      if (!context || !known || known.includes(context)) throw error;
      throw new OperatorError(`${kubeconfig} has no context ${quote(context)}: ${suggest(context, known)}`);
    });
    return new Fleet(
      await ClusterReader.connect(kubeconfig, context),
      new PodExec(credentials, systemClock),
      credentials.getCurrentCluster()?.server ?? '',
      credentials.getContextObject(credentials.currentContext)?.namespace || 'default',
      options,
    );
  }

  /** Turns the failure of a request that a command cannot do without into a message for the operator. */
  async need<T>(what: string, request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      if (error instanceof OperatorError) throw error;
      const place = isForbidden(error) ? '' : ` at ${this.server}`;
      throw new OperatorError(`cannot read ${what}${place}: ${describeApiFault(error)}`);
    }
  }

  /** Every agent's pod in the cluster, whatever nodes were chosen. There may be none. */
  allPods(): Promise<Agent[]> {
    const usual = ['kube-system', this.defaultNamespace];
    return this.need("the agents' pods", findAgents(this.reader, this.options.agentNamespace, usual));
  }

  /** The agents' pods on the chosen nodes: two on a node during a rollout. Throws if there is none. */
  async pods(nodes = this.options.node): Promise<Agent[]> {
    const { agentNamespace } = this.options;
    const all = await this.allPods();
    if (all.length === 0) {
      const place = agentNamespace ? `the namespace ${agentNamespace}` : 'any namespace';
      throw new OperatorError(
        `no agent is installed at ${this.server}: no pod in ${place} has the label ${formatLabels(AGENT_LABELS)}`,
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

  /** One agent for each chosen node. Throws if there is none. */
  async agents(nodes = this.options.node): Promise<Agent[]> {
    return onePerNode(await this.pods(nodes));
  }

  timedOut(timeoutMs = this.timeoutMs): NodeFault {
    return new NodeFault('timeout', `no answer within ${timeoutMs / 1000}s`);
  }

  /** Runs any program in a container, for as long as `options.signal` lets it. */
  async stream(agent: Target, command: readonly string[], options: ExecOptions): Promise<Exit> {
    if (agent.notRunning) throw new NodeFault('not-running', `its agent is not running: ${agent.notRunning}`);
    return this.podExec.run(agent, command, options);
  }

  /** Runs any program in a container, and collects its output. */
  async run(agent: Target, command: readonly string[], timeoutMs = this.timeoutMs): Promise<Exit & { stdout: string }> {
    const abort = new AbortController();
    const cancel = systemClock.after(timeoutMs, () => abort.abort(this.timedOut(timeoutMs)));
    let stdout = '';
    const onStdout = (text: string): undefined => {
      stdout += text;
      if (stdout.length > MAX_OUTPUT_LENGTH)
        throw new NodeFault('failed', `its answer is over ${MAX_OUTPUT_LENGTH / MIB} MiB`);
    };
    const exit = await this.stream(agent, command, { signal: abort.signal, onStdout }).finally(cancel);
    return { ...exit, stdout };
  }

  /** Runs `neardns ARGS` with `--json` on one agent. Any JSON is an answer, because findings make the exit status 1. */
  async ask<T>(agent: Agent, [name, ...rest]: readonly string[], timeoutMs?: number): Promise<T> {
    const result = await this.run(agent, ['neardns', name, '--json', ...rest], timeoutMs);
    if (result.stdout === '') throw faultOf(result);
    try {
      return JSON.parse(result.stdout);
    } catch {
      throw new NodeFault('failed', `its answer is not JSON: ${quote(result.stdout)}`);
    }
  }

  /** Does `ask` on each agent. A node's failure is its own result, and never hides the others'. */
  askAll<T>(agents: readonly Agent[], args: readonly string[], onProgress?: Progress): Promise<NodeResult<T>[]> {
    return fanOut(agents, (agent) => this.ask<T>(agent, args), onProgress);
  }
}
