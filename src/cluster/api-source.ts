import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { Timer } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { SAVED_BYTES_PER_SECOND, Saver } from '../base/saver.js';
import { inSlices, pauseIfDue } from '../base/slices.js';
import { plural } from '../base/text.js';
import type { Api } from '../kube/client.js';
import type { ListPart } from '../kube/list.js';
import { Reflector } from '../kube/reflector.js';
import { doubling } from '../telemetry/metrics.js';
import { type Runtime, reportPanic } from '../telemetry/runtime.js';
import { KINDS, type Kind } from './objects.js';
import { Replacement } from './replacement.js';
import { removeUnusedRecords, restoreRecords, saveRecords } from './saved-records.js';
import { SCHEMAS } from './schemas.js';
import { type SlimOptions, slim } from './slim.js';
import { RecordSource } from './source.js';

interface ApiSourceOptions extends SlimOptions {
  readonly kinds: readonly Kind[];
  readonly savePath: string;
  /** The former files are read if `savePath` does not exist, and removed once it does. */
  readonly formerPaths?: readonly string[];
  /** The process's open sources, which share the records' part of the disk. */
  readonly peers?: Set<RecordSource>;
  connect(): Promise<Api>;
}

export const PATHS: Record<Kind, string> = {
  Namespace: '/api/v1/namespaces',
  Service: '/api/v1/services',
  EndpointSlice: '/apis/discovery.k8s.io/v1/endpointslices',
  Pod: '/api/v1/pods',
};
const SAVE_DELAY_MS = 3000;
/** Unchanged records are saved this often, so that the file's age stays true. */
const RESAVE_MS = 600_000;
const TRIGGER_TIME = 'endpoints.kubernetes.io/last-change-trigger-time';
const PROGRAMMING_BUCKETS = doubling(0.001, 20);

/** Keeps the records from the API server, which outlive both its absence and our own restart. */
export class ApiSource extends RecordSource {
  private readonly abort = new AbortController();
  private readonly listed = new Set<Kind>();
  private reflectors: Reflector[] = [];
  /** When the restored records were current, or else when we started. */
  private baselineAt = 0;
  private readonly resaving = new Timer(this.runtime.clock);
  private readonly saver: Saver;

  constructor(
    private readonly options: ApiSourceOptions,
    runtime: Runtime,
  ) {
    super(runtime, options);
    options.peers?.add(this);
    const bytesPerSecond = () => SAVED_BYTES_PER_SECOND.records / (options.peers?.size || 1);
    const file = { what: 'the cluster records', path: options.savePath, delayMs: SAVE_DELAY_MS, bytesPerSecond };
    this.saver = new Saver({ ...file, write: () => this.write() }, runtime);
  }

  get live(): boolean {
    return this.state === 'synced' && this.reflectors.every(({ live }) => live);
  }

  get ageSeconds(): number {
    const now = this.runtime.clock.now();
    const confirmed = this.reflectors.map(({ live, confirmedAt }) => (live ? now : (confirmedAt ?? this.baselineAt)));
    return (now - Math.min(now, ...confirmed)) / 1000;
  }

  async start(): Promise<void> {
    const { runtime } = this;
    const api = await this.options.connect();
    await this.restore();
    this.reflectors = this.options.kinds.map((kind) => {
      const sink = {
        schema: SCHEMAS[kind],
        replace: (parts: AsyncIterable<ListPart>) => this.replace(kind, parts),
        isEmpty: () => this.state === 'empty',
        update: (object: unknown, deleted: boolean) => this.update(kind, object, deleted),
      };
      return new Reflector(api, PATHS[kind], sink, runtime);
    });
    for (const reflector of this.reflectors)
      reflector.run(this.abort.signal).catch((error) => reportPanic(runtime, error));
    this.resaving.repeat(RESAVE_MS, () => this.live && this.saver.changed());
  }

  close(): void {
    this.options.peers?.delete(this);
    this.abort.abort();
    this.saver.close();
    this.resaving.clear();
  }

  override save(): Promise<void> {
    // The file's age is out of date even if its records are not.
    if (this.state === 'synced') this.saver.changed();
    return this.saver.flush();
  }

  private async write(): Promise<void> {
    const { savePath, formerPaths = [] } = this.options;
    await saveRecords(savePath, this.store, this.runtime.clock.wallNow() - this.ageSeconds * 1000);
    await removeUnusedRecords(dirname(savePath), formerPaths);
  }

  private async restore(): Promise<void> {
    const { savePath, formerPaths = [], kinds } = this.options;
    const path = [savePath, ...formerPaths].find(existsSync) ?? savePath;
    const { clock, log } = this.runtime;
    this.baselineAt = clock.now();
    try {
      const ageMs = await restoreRecords(path, this.store, clock.wallNow());
      if (ageMs === undefined) return;
      const unwatched = KINDS.filter((kind) => !kinds.includes(kind));
      await inSlices(Replacement.apply(unwatched.map((kind) => new Replacement(this.store, kind))));
      this.baselineAt -= ageMs;
      this.state = 'restored';
      this.touch();
      log.info(`serving the records saved ${Math.round(ageMs / 1000)}s ago until the API server answers`);
    } catch (error) {
      log.warn(`ignoring the records saved in ${path}: ${messageOf(error)}`);
    }
  }

  private async replace(kind: Kind, parts: AsyncIterable<ListPart>): Promise<string> {
    const replacement = new Replacement(this.store, kind);
    let version = '';
    for await (const { items, resourceVersion } of parts) {
      version = resourceVersion ?? version;
      for (const item of items) {
        const slimmed = slim(kind, item, this.options);
        const { key, object } = slimmed;
        this.reportFault(kind, slimmed);
        if (key === undefined || !object) continue;
        // Nothing is served from an empty store yet, so it is filled while the rest of the list is on its way.
        if (this.state === 'empty' && !this.listed.has(kind)) this.store.set(kind, key, object);
        replacement.add(key, object);
      }
      this.checkMemory();
      await pauseIfDue();
    }
    await inSlices(Replacement.apply([replacement]));
    this.listed.add(kind);
    if (this.state !== 'synced' && this.listed.size === this.options.kinds.length) {
      this.state = 'synced';
      this.runtime.log.info(`records from the API server: ${plural(this.store.ofKind('Service').size, 'Service')}`);
    }
    this.changed();
    return version;
  }

  private update(kind: Kind, value: unknown, deleted: boolean): void {
    const slimmed = slim(kind, value, this.options);
    if (!deleted) this.reportFault(kind, slimmed);
    if (slimmed.key === undefined) return;
    const held = this.store.ofKind(kind).get(slimmed.key);
    this.store.set(kind, slimmed.key, deleted ? undefined : slimmed.object);
    if (this.store.ofKind(kind).get(slimmed.key) === held) return;
    this.changed();
    if (!deleted && slimmed.object?.kind === 'EndpointSlice') this.timeProgramming(slimmed.object, value);
  }

  /** Records how long a pod's change took to reach DNS, which Kubernetes defines for headless Services. */
  private timeProgramming({ namespace, service }: { namespace: string; service: string }, raw: unknown): void {
    const { metrics, clock } = this.runtime;
    const { metadata } = raw as { metadata: { annotations?: Record<string, unknown> | null } };
    const triggeredAt = Date.parse(String(metadata.annotations?.[TRIGGER_TIME]));
    if (Number.isNaN(triggeredAt) || this.store.service(namespace, service)?.addresses.length !== 0) return;
    metrics
      .histogram(
        'coredns_kubernetes_dns_programming_duration_seconds',
        'From a change of pods to its records.',
        PROGRAMMING_BUCKETS,
        { service_kind: 'headless_with_selector' },
      )
      .observe(Math.max(clock.wallNow() - triggeredAt, 0) / 1000);
  }

  private changed(): void {
    this.touch();
    if (this.state === 'synced') this.saver.changed();
  }
}
