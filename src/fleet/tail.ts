import type { V1Pod } from '@kubernetes/client-node';
import type { TailRecord } from '../admin/tail-record.js';
import { sleep, systemClock } from '../base/clock.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { plural } from '../base/text.js';
import type { TailFilter } from '../telemetry/tail.js';
import type { Agent } from './agents.js';
import { failureOf, fanOut, type Progress } from './fan-out.js';
import type { Fleet } from './fleet.js';
import { readLivePod } from './live-pod.js';
import { groupNodes, nameNodes } from './node-groups.js';
import { addressesOf, hasNotEnded, type Identity, PodDirectory, type PodRef } from './pod-directory.js';
import { openTail, type TailSink } from './tail-stream.js';

export type FleetTailRecord = Omit<TailRecord, 'ownAddress'> & {
  readonly node: string;
  readonly pod?: PodRef;
  readonly hostNetwork?: true;
};

interface FleetTailOptions {
  /** Each agent applies the filter itself, which keeps other queries off the API server. */
  readonly filter: TailFilter;
  readonly namespace?: string;
  readonly pod?: string;
  readonly onProgress?: Progress;
  print(record: FleetTailRecord): Promise<void>;
  notify(message: string): void;
}

/** Each stream holds a connection to the API server, and a process on its node. */
const MAX_STREAMS = 1000;
/** The streams are matched to the present pods at this interval. */
const RESYNC_MS = 15_000;

/** A FleetTail streams the queries of many nodes as one, while agents and pods come and go. */
export class FleetTail {
  private readonly directory: PodDirectory;
  private readonly streams = new Map<string, AbortController>();
  /** The last message on each subject is kept, so that a lasting fault is reported once. */
  private readonly said = new Map<string, string>();

  constructor(
    private readonly fleet: Fleet,
    private readonly options: FleetTailOptions,
  ) {
    this.directory = new PodDirectory(fleet.reader, options.namespace);
  }

  /** Throws if no node streams at the start, and otherwise never ends. */
  async run(): Promise<never> {
    const { notify, onProgress } = this.options;
    await this.resync(onProgress);
    if (this.streams.size === 0) throw new OperatorError('no node is streaming its queries');
    notify(`Waiting for queries from ${plural(this.streams.size, 'agent')}. Ctrl-C ends this.`);
    for (;;) {
      await sleep(systemClock, RESYNC_MS);
      await this.resync().catch((error) => this.sayOnce('resync', messageOf(error)));
    }
  }

  private isNews(subject: string, message: string): boolean {
    const isNew = this.said.get(subject) !== message;
    this.said.set(subject, message);
    return isNew;
  }

  private sayOnce(subject: string, message: string): void {
    if (this.isNews(subject, message)) this.options.notify(message);
  }

  /** Returns the pods whose queries are wanted, or undefined for all. */
  private async clients(): Promise<V1Pod[] | undefined> {
    const { fleet } = this;
    const { namespace, pod } = this.options;
    if (namespace === undefined) return undefined;
    const pods = pod
      ? [await readLivePod(fleet, { namespace, name: pod })]
      : await fleet.need(`the pods of ${namespace}`, fleet.reader.list<V1Pod>(`/api/v1/namespaces/${namespace}/pods`));
    return pods.filter((each) => hasNotEnded(each) && each.spec?.nodeName);
  }

  private async resync(onProgress?: Progress): Promise<void> {
    const { namespace, pod, filter, notify } = this.options;
    const [all, clients] = await Promise.all([this.fleet.pods(), this.clients()]);
    const nodes = clients && new Set(clients.map(({ spec }) => spec?.nodeName));
    const agents = all.filter(({ node }) => !nodes || nodes.has(node));
    if (agents.length === 0)
      throw new OperatorError(
        `${pod ? `the pod ${namespace}/${pod} does not run` : `no pod of the namespace ${namespace} runs`} on a chosen node that has an agent`,
      );
    if (agents.length > MAX_STREAMS)
      throw new OperatorError(
        `tail streams from at most ${MAX_STREAMS} agents, not ${agents.length}: choose some with --node, --namespace or --pod`,
      );
    if (clients?.some(({ spec }) => spec?.hostNetwork))
      this.sayOnce(
        'host network',
        "A pod on the host network shares its node's address, so the node's own queries are shown too.",
      );

    // An agent can filter by one address itself, which keeps its other queries off the API server.
    const addresses = pod && clients && !clients[0].spec?.hostNetwork ? addressesOf(clients[0]) : [];
    const narrowed = {
      ...filter,
      namespace,
      pod,
      client: filter.client ?? (addresses.length === 1 ? addresses[0] : undefined),
    };
    const keyOf = (agent: Agent): string => [agent.namespace, agent.pod, narrowed.client].join(' ');
    const wanted = new Set(agents.map(keyOf));
    for (const [key, stream] of this.streams) if (!wanted.has(key)) stream.abort();
    const missing = agents.filter((agent) => !this.streams.has(keyOf(agent)));
    const results = await fanOut(missing, (agent) => this.startStream(agent, narrowed, keyOf(agent)), onProgress);
    const news = results.flatMap(({ agent: { node }, failure }) =>
      failure && this.isNews(`node ${node}`, failure.reason) ? [[node, failure.reason] as const] : [],
    );
    for (const { nodes, text } of groupNodes(news)) notify(`${nameNodes(nodes)}: ${text}`);
  }

  private async startStream(agent: Agent, filter: TailFilter, key: string): Promise<void> {
    const { node } = agent;
    const abort = new AbortController();
    const sink: TailSink = {
      onRecord: (record) => this.show(agent, record),
      onSkipped: (count) =>
        this.options.notify(`${node}: ${count} queries were left out, because this reader is too slow`),
    };
    const { ended } = await openTail(this.fleet, agent, filter, sink, abort.signal);
    this.streams.set(key, abort);
    if (this.said.delete(`node ${node}`)) this.options.notify(`${node}: streaming again`);
    void ended.then((error) => {
      this.streams.delete(key);
      if (!abort.signal.aborted)
        this.sayOnce(
          `node ${node}`,
          `${node}: the stream has ended, and will be tried again: ${failureOf(error).reason}`,
        );
    });
  }

  private isWanted({ pod, hostNetwork }: Identity): boolean {
    const { namespace, pod: name } = this.options;
    // The directory knows only the pods of the wanted namespace, and an agent sends none of another.
    return (
      namespace === undefined || (hostNetwork?.pods ?? [pod]).some((each) => each && (!name || each.name === name))
    );
  }

  private async show(agent: Agent, { ownAddress, ...record }: TailRecord): Promise<void> {
    const identity = await this.directory.identify(agent, record.client, ownAddress === true, record.pod);
    if (this.directory.fault) this.sayOnce('pods', `The list of pods cannot be read: ${this.directory.fault}`);
    const hostNetwork = identity.hostNetwork && true;
    if (this.isWanted(identity))
      await this.options.print({ ...record, node: agent.node, pod: identity.pod, hostNetwork });
  }
}
