import { rmSync, writeFileSync } from 'node:fs';
import type { Server } from 'node:net';
import { askAgent } from '../admin/client.js';
import { type Administered, adminHandler } from '../admin/commands.js';
import { openAdminServer } from '../admin/server.js';
import type { Status } from '../admin/status.js';
import { type Endpoint, formatEndpoint } from '../base/address.js';
import { sleep, within } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { VERSION } from '../base/package.js';
import type { Plan } from '../plan/plan.js';
import { poolLabel, type Settings } from '../plan/settings.js';
import type { SavedZone } from '../stages/cache/saved-cache.js';
import { exportProcessMetrics } from '../telemetry/process-metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import { Applier } from './apply.js';
import { CacheFile } from './cache-file.js';
import { placeholderPlan } from './placeholder.js';
import type { Platform } from './platform.js';
import { exportReadiness, type NotReady } from './readiness.js';
import { Reloader } from './reloader.js';
import { Reporter } from './reporter.js';
import { requirePodNames } from './require-pod-names.js';
import { statusOf } from './status.js';
import { Trials } from './trial/trials.js';

/** CoreDNS's usual Corefile has this period. The manifests set a longer one, which outlasts their readiness probe. */
const RESOLVER_LAMEDUCK_MS = 5000;
/** A stop waits no longer than this for the disk. */
const SAVE_DEADLINE_MS = 3000;
const HANDOVER_TIMEOUT_MS = 1000;
/** A start waits no longer than this for the pods' names. */
const POD_NAMES_DEADLINE_MS = 2000;

/** A Daemon runs the agent or the resolver, from its start through each reload to its stop. */
export class Daemon implements Administered {
  readonly applier: Applier;
  private readonly trials: Trials;
  readonly reloader: Reloader;
  private readonly cacheFile: CacheFile;
  private readonly reporter: Reporter;
  private admin: Server | undefined;
  private phase: 'starting' | 'running' | 'stopping' = 'starting';

  constructor(
    readonly settings: Settings,
    readonly platform: Platform,
    private readonly runtime: Runtime,
  ) {
    this.applier = new Applier(settings, platform, runtime);
    this.trials = new Trials(settings, this.applier.store, platform.openTransports, runtime);
    this.reloader = new Reloader(settings, (plan) => this.apply(plan), this.trials, runtime);
    this.cacheFile = new CacheFile(this.applier, settings, runtime);
    this.reporter = new Reporter(this, runtime);
    exportProcessMetrics(runtime);
    exportReadiness(runtime.metrics, () => this.notReady());
    runtime.metrics.gauge('neardns_io_path', 'How UDP is served.', { path: platform.io.path }).value = 1;
    runtime.metrics.computed('neardns_mode', "1 for the configuration's mode.", () =>
      this.plan ? [[{ mode: this.plan.config.mode, ...poolLabel(settings) }, 1]] : [],
    );
  }

  private get plan(): Plan | undefined {
    return this.applier.serving?.plan;
  }

  get history(): Reporter['history'] {
    return this.reporter.history;
  }

  get lameduckMs(): number {
    const { lameduckMs, role, origin } = this.settings;
    const byDefault = role === 'resolver' && origin.file === undefined ? RESOLVER_LAMEDUCK_MS : 0;
    return lameduckMs ?? this.plan?.config.lameduckMs ?? byDefault;
  }

  /** Throws if it cannot serve. The link and the rules then stay, so that the node fails open. */
  async start(): Promise<void> {
    const { settings, runtime } = this;
    const { io, host } = this.platform;
    const { log } = runtime;
    log.info(`neardns ${VERSION} ${settings.role}, on Node ${process.version}`);
    if (io.path === 'batched') log.info('UDP goes through the batched I/O add-on');
    else log.warn(`UDP goes through node:dgram, at about half the speed of the batched I/O add-on: ${io.reason}`);
    for (const notice of settings.notices) log.warn(notice);
    // The files are read while the start waits for `ip` and `nft`.
    void this.applier.pods?.refresh();
    try {
      // The kernel gets its fallbacks first, because the file may be refused, or slow to read.
      if (host && settings.origin.file !== undefined) {
        const plan = await placeholderPlan(settings);
        if (plan.guard) await this.readPodNames();
        await this.applier.applyUnconfigured(plan);
      }
      await this.reloader.start();
    } catch (error) {
      await Promise.all([this.reloader.close(), host?.release()]);
      throw error;
    }
    if (this.phase === 'starting') this.phase = 'running';
    this.writePidFile();
    this.reporter.start();
  }

  reload(): Promise<void> {
    return this.reloader.reload();
  }

  /** @param hurry Resolves if the lameduck period is to be cut short. */
  async stop(hurry: Promise<void>): Promise<void> {
    const { clock, log } = this.runtime;
    const { host } = this.platform;
    const { dnsSockets, httpSockets } = this.applier;
    this.phase = 'stopping';
    await this.reloader.close();
    if (this.lameduckMs > 0) {
      log.info(`not ready, but answering for ${this.lameduckMs / 1000}s more (lameduck)`);
      await Promise.race([sleep(clock, this.lameduckMs), hurry]);
    }
    // An agent that overlaps with this one has the HTTP ports to itself from here.
    if (host) await httpSockets.drain();
    await this.reporter.stop();
    await host?.release();
    await dnsSockets.drain();
    this.cacheFile.saver.close();
    const saves = [this.save(), this.reloader.save(), this.trials.failed.saver.flush(), this.applier.save()];
    if (!(await within(clock, SAVE_DEADLINE_MS, Promise.all(saves))))
      log.warn('the disk is slow, so the state directory keeps what was saved earlier');
    await httpSockets.drain();
    this.admin?.close();
    if (this.settings.pidFile) rmSync(this.settings.pidFile, { force: true });
    log.info('stopped');
  }

  saveCache(): Promise<void> {
    return this.cacheFile.saver.flush();
  }

  /** Writes what the next agent takes over. */
  async save(): Promise<void> {
    await Promise.all([this.saveCache(), this.history?.save()]);
  }

  whyNotReady(): string[] {
    const reasons = this.notReady();
    return reasons.phase ? [reasons.phase] : Object.values(reasons).filter((reason) => reason !== undefined);
  }

  status(): Status {
    return statusOf(this, this.reloader, this.whyNotReady());
  }

  /** Returns the listeners that this process must answer on. Queries to any other are meant to take the fallback path. */
  servingListeners(): Endpoint[] {
    const isServing = this.plan?.config.mode === 'Required' && this.canAnswer();
    return isServing ? this.applier.dnsSockets.all.map(({ endpoint }) => endpoint) : [];
  }

  /** Says why the kernel gives this process no queries although it should. */
  leaseFault(): string | undefined {
    return this.notReady().lease;
  }

  whyIdle(): string | undefined {
    if (this.phase === 'stopping') return 'the agent was stopped';
    const { configuration, records, pods, link, ipvs } = this.notReady();
    const mode = this.plan?.config.mode;
    const byMode = mode === 'Required' ? undefined : `the mode is ${mode}`;
    return configuration ?? byMode ?? (records && 'the agent has no cluster records') ?? pods ?? link ?? ipvs;
  }

  canAnswer(): boolean {
    return this.hasRecords() && this.podsFault() === undefined;
  }

  /** With no pod names, every pod would have to pass every filter. The kernel still knows which pods may fail open. */
  private podsFault(): string | undefined {
    const { pods } = this.applier;
    const needsNames = (this.plan?.guard?.gated.length ?? 0) > 0;
    return needsNames && pods?.directoryFault ? `the filters need pod names: ${pods.fault}` : undefined;
  }

  private hasRecords(): boolean {
    return this.applier.sources.every(({ state }) => state !== 'empty');
  }

  private notReady(): NotReady {
    const { phase, plan } = this;
    const host = this.platform.host?.whyNotReady();
    return {
      phase: phase === 'stopping' || !plan ? phase : undefined,
      configuration:
        plan?.placeholder === 'not ready' ? 'the configuration is refused, and there is no saved one' : undefined,
      records: this.hasRecords() ? undefined : 'kubernetes',
      ...(plan?.guard && { pods: this.podsFault() }),
      // An agent that cannot answer takes no lease, so the missing lease is not reported as well.
      ...(host && { ...host, lease: this.canAnswer() ? host.lease : undefined }),
    };
  }

  /** Takes over from the last agent. In a rolling update that one is still running, and knows more than its files. */
  private async restore(zones: readonly SavedZone[]): Promise<void> {
    const { stateDir } = this.settings;
    const isOverlapping = await askAgent<boolean>(
      { stateDir, timeoutMs: HANDOVER_TIMEOUT_MS },
      { command: 'save' },
    ).catch(() => false);
    await Promise.all([this.cacheFile.restore(zones), this.history?.restore(isOverlapping), this.readPodNames()]);
  }

  private async readPodNames(): Promise<void> {
    const { pods } = this.applier;
    if (pods) await within(this.runtime.clock, POD_NAMES_DEADLINE_MS, pods.refresh());
  }

  private async apply(plan: Plan): Promise<void> {
    const before = this.plan;
    // Without the link nothing fails open, so waiting for a better file would only hide the fault.
    if (plan.placeholder === 'not ready') this.platform.host?.requireReachable([]);
    if (plan.filters) {
      await this.readPodNames();
      requirePodNames(plan.filters, this.applier);
    }
    await this.applier.apply(plan, before ? undefined : (next) => this.restore(next.savedZones()));
    if (!before) await this.openAdmin();
    this.announce(plan, before);
  }

  private async openAdmin(): Promise<void> {
    const { settings, runtime } = this;
    try {
      this.admin = await openAdminServer(settings.stateDir, adminHandler(this, runtime), runtime);
    } catch (error) {
      runtime.log.warn(
        `status, top, tail, flush and probe cannot reach this process: ${messageOf(error)}. Give --state-dir a writable directory`,
      );
    }
  }

  private announce(plan: Plan, before: Plan | undefined): void {
    const { log } = this.runtime;
    const { mode } = plan.config;
    for (const notice of [...plan.notices, ...plan.objections]) log.warn(notice);
    const addresses = ({ listeners }: Plan): string =>
      listeners.map(({ endpoint }) => formatEndpoint(endpoint)).join(', ');
    if (mode === before?.config.mode && addresses(plan) === addresses(before)) return;
    const fallback = this.platform.host ? '; queries to our addresses take the fallback path' : '';
    log.info(mode === 'Required' ? `serving DNS on ${addresses(plan)}` : `mode ${mode}: nothing is served${fallback}`);
  }

  private writePidFile(): void {
    const { pidFile } = this.settings;
    try {
      if (pidFile) writeFileSync(pidFile, `${process.pid}\n`);
    } catch (error) {
      this.runtime.log.warn(`cannot write ${pidFile}: ${messageOf(error)}`);
    }
  }
}
