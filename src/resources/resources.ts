import { digestInSlices } from '../base/digest.js';
import { OperatorError } from '../base/errors.js';
import type { MaybeAsync } from '../base/maybe-async.js';
import { pauseIfDue } from '../base/slices.js';
import type { Metrics } from '../telemetry/metrics.js';
import { type Runtime, reportPanic } from '../telemetry/runtime.js';

/** A kind of thing that outlives a reload, such as an upstream's connections or a watch of the API server. */
export interface ResourceKind<Spec, Resource, Env = unknown> {
  readonly name: string;
  /** A resource is found again by its spec, so `open` is given no setting beside the spec. */
  readonly open: (spec: Spec, context: ResourceContext<Env>) => MaybeAsync<Resource>;
  readonly close?: (resource: Resource) => void;
}

/** `Env` is what the whole process shares. The series of `metrics` appear at commit, and go with their user. */
export type ResourceContext<Env = unknown> = Env &
  Runtime & {
    /** Opens a resource, or keeps the open one that has this spec. Await each call before making the next. */
    readonly use: <Spec, Resource>(kind: ResourceKind<Spec, Resource, Env>, spec: Spec) => Promise<Resource>;
  };

export interface Hooks {
  /** Commit actions run together, with no query between them, and must not throw. */
  onCommit(action: () => void): void;
  /** Retire actions run in order after the commit, before unused resources are closed. */
  onRetire(action: () => MaybeAsync<void>): void;
  /** Rollback actions run last first. */
  onRollback(action: () => MaybeAsync<void>): void;
}

export type Transaction<Env = unknown> = ResourceContext<Env> &
  Hooks & {
    /** The resources of one kind that this transaction has used so far. */
    readonly all: <Spec, Resource>(kind: ResourceKind<Spec, Resource, Env>) => Resource[];
  };

interface OpenResource {
  readonly kind: object;
  readonly resource: unknown;
  /** The resource uses those with these keys, so they are kept for as long as it is. */
  readonly uses: ReadonlySet<string>;
  readonly metrics: Metrics;
  close(): void;
}

type Table = Map<string, OpenResource>;

function ofKind<Spec, Resource, Env>(table: Table, kind: ResourceKind<Spec, Resource, Env>): Resource[] {
  return [...table.values()].flatMap((entry) => (entry.kind === kind ? [entry.resource as Resource] : []));
}

/** The entries of one table that the other lacks. Each comes before the resources that it uses. */
function onlyIn(table: Table, other: Table): OpenResource[] {
  return [...table].flatMap(([key, entry]) => (other.has(key) ? [] : [entry])).reverse();
}

/** The resources of the plan that is serving, and the transaction that replaces them with the next plan's. */
export class Resources<Env> {
  private serving: Table = new Map();
  /** The owner of the series that the serving plan asked for itself. */
  private planMetrics: Metrics | undefined;

  constructor(private readonly env: Env & Runtime) {}

  all<Spec, Resource>(kind: ResourceKind<Spec, Resource, Env>): Resource[] {
    return ofKind(this.serving, kind);
  }

  /**
   * Runs `prepare`, commits, and closes the resources that `prepare` did not use. If `prepare` throws, all that it did
   * is undone and the error is thrown on. Transactions must not overlap.
   */
  async transact(prepare: (tx: Transaction<Env>) => Promise<void>): Promise<void> {
    const next: Table = new Map();
    const metrics = this.env.metrics.child();
    const commit: (() => void)[] = [];
    const retire: (() => MaybeAsync<void>)[] = [];
    const rollback: (() => MaybeAsync<void>)[] = [];
    try {
      await prepare({
        ...this.context(next, metrics, new Set()),
        all: (kind) => ofKind(next, kind),
        onCommit: (action) => commit.push(action),
        onRetire: (action) => retire.push(action),
        onRollback: (action) => rollback.unshift(action),
      });
    } catch (error) {
      const opened = onlyIn(next, this.serving);
      for (const owner of [metrics, ...opened.map((entry) => entry.metrics)]) owner.close();
      await this.runAll([...rollback, ...opened.map(({ close }) => close)]);
      throw error;
    }

    const unused = onlyIn(this.serving, next);
    for (const owner of [metrics, ...[...next.values()].map((entry) => entry.metrics)]) owner.show();
    const leaving = [this.planMetrics, ...unused.map((entry) => entry.metrics)];
    for (const owner of leaving) owner?.retire();
    this.planMetrics = metrics;
    this.serving = next;
    for (const action of commit) action();
    await this.runAll([
      ...retire,
      ...unused.map(({ close }) => close),
      ...leaving.map((owner) => () => owner?.close()),
    ]);
  }

  private context(next: Table, metrics: Metrics, uses: Set<string>): ResourceContext<Env> {
    const use = async <Spec, Resource>(kind: ResourceKind<Spec, Resource, Env>, spec: Spec): Promise<Resource> => {
      const key = `${kind.name} ${await digestInSlices(spec)}`;
      uses.add(key);
      this.keep(key, next);
      const entry = next.get(key) ?? (await this.open(kind, spec, next));
      next.set(key, entry);
      return entry.resource as Resource;
    };
    return { ...this.env, metrics, use };
  }

  private keep(key: string, next: Table): void {
    const entry = this.serving.get(key);
    if (!entry || next.has(key)) return;
    for (const used of entry.uses) this.keep(used, next);
    next.set(key, entry);
  }

  private async open<Spec, Resource>(
    kind: ResourceKind<Spec, Resource, Env>,
    spec: Spec,
    next: Table,
  ): Promise<OpenResource> {
    const metrics = this.env.metrics.child();
    const uses = new Set<string>();
    try {
      const resource = await kind.open(spec, this.context(next, metrics, uses));
      return { kind, resource, uses, metrics, close: () => kind.close?.(resource) };
    } catch (error) {
      metrics.close();
      throw error;
    }
  }

  /** One failed step of cleaning up must not stop the others, nor make a serving plan count as refused. */
  private async runAll(steps: readonly (() => MaybeAsync<void>)[]): Promise<void> {
    for (const step of steps) {
      try {
        await step();
        await pauseIfDue();
      } catch (error) {
        if (error instanceof OperatorError) this.env.log.error(error.message);
        else reportPanic(this.env, error);
      }
    }
  }
}
