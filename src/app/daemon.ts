import { rmSync, writeFileSync } from 'node:fs';
import type { Server } from 'node:net';
import { formatEndpoint } from '../base/address.js';
import { sleep } from '../base/clock.js';
import { messageOf } from '../base/errors.js';
import { loadNativeSockets, type NativeSockets } from '../base/native.js';
import { VERSION } from '../base/package.js';
import type { Config } from '../config/model.js';
import { openAdminServer } from '../server/admin-server.js';
import { TcpClients } from '../server/tcp-listener.js';
import { exportProcessMetrics } from '../telemetry/process-metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import { nativeDatagrams, nodeDatagrams } from '../upstream/datagrams.js';
import { networkTransports } from '../upstream/registry.js';
import { type Administered, adminHandler } from './admin.js';
import { Assembly, type Generation } from './assembly.js';
import { CacheKeeper } from './cache-keeper.js';
import { Configurator } from './configurator.js';
import { planFallbacks } from './fallback.js';
import type { HostControl } from './host-control.js';
import { layOut } from './layout.js';
import type { Settings } from './settings.js';
import { Sockets } from './sockets.js';
import type { Status } from './status.js';

/** A resolver serves a few connections from every node. */
const MAX_TCP_CLIENTS = { agent: 2000, resolver: 10_000 };
/** Long enough for kube-proxy on every node to stop sending us new queries. */
const RESOLVER_LAMEDUCK_MS = 5000;

/** The agent or the resolver: one program, from its start through each reload to its stop. */
export class Daemon implements Administered {
  readonly assembly: Assembly;
  generation: Generation | undefined;
  private readonly native: NativeSockets | undefined;
  private readonly io: Status['io'];
  private readonly sockets: Sockets;
  private readonly configurator: Configurator;
  private readonly cacheKeeper: CacheKeeper;
  private host: HostControl | undefined;
  private admin: Server | undefined;
  private phase: 'starting' | 'running' | 'stopping' = 'starting';

  constructor(
    private readonly settings: Settings,
    private readonly runtime: Runtime,
  ) {
    const addon = settings.useAddon ? loadNativeSockets() : 'it is turned off';
    const native = typeof addon === 'string' ? undefined : addon;
    this.native = native;
    this.io = typeof addon === 'string' ? { path: 'dgram', reason: addon } : { path: 'batched' };
    const openTransports = networkTransports(native ? nativeDatagrams(native) : nodeDatagrams, runtime);
    this.assembly = new Assembly(settings, { openTransports }, runtime);
    const tcpClients = new TcpClients(MAX_TCP_CLIENTS[settings.role], runtime);
    this.sockets = new Sockets({ native, share: settings.role === 'agent', tcpClients, runtime }, () =>
      this.whyNotReady(),
    );
    this.configurator = new Configurator(settings, (config) => this.activate(config), runtime);
    this.cacheKeeper = new CacheKeeper(this.assembly, settings, runtime);
    exportProcessMetrics(runtime);
    runtime.metrics.gauge('neardns_io_path', 'How UDP is served.', { path: this.io.path }).value = 1;
    runtime.metrics.computed('neardns_mode', "1 for the configuration's mode.", () =>
      this.generation ? [[{ mode: this.generation.layout.config.mode }, 1]] : [],
    );
  }

  get lameduckMs(): number {
    const { lameduckMs, role, origin } = this.settings;
    const byDefault = role === 'resolver' && origin.file === undefined ? RESOLVER_LAMEDUCK_MS : 0;
    return lameduckMs ?? this.generation?.layout.config.lameduckMs ?? byDefault;
  }

  /** Throws if it cannot serve, after undoing what it had set up. */
  async start(): Promise<void> {
    const { settings, runtime, io } = this;
    const { log } = runtime;
    log.info(`neardns ${VERSION} ${settings.role}, on Node ${process.version}`);
    if (io.path === 'batched') log.info('UDP goes through the batched I/O add-on');
    else log.warn(`UDP goes through node:dgram, at about half the speed of the batched I/O add-on: ${io.reason}`);
    for (const notice of settings.notices) log.warn(notice);
    if (settings.host) {
      const { HostControl } = await import('./host-control.js');
      this.host = new HostControl(settings.host, settings, () => this.hasRecords(), this.native, runtime);
    }
    try {
      await this.configurator.start();
    } catch (error) {
      await this.host?.undo();
      throw error;
    }
    if (this.phase === 'starting') this.phase = 'running';
    this.writePidFile();
  }

  reload(): Promise<void> {
    return this.configurator.reload();
  }

  /** @param hurry Resolves if the lameduck period is to be cut short. */
  async stop(hurry: Promise<void>): Promise<void> {
    const { clock, log } = this.runtime;
    this.phase = 'stopping';
    await this.configurator.close();
    if (this.lameduckMs > 0) {
      log.info(`not ready, but answering for ${this.lameduckMs / 1000}s more (lameduck)`);
      await Promise.race([sleep(clock, this.lameduckMs), hurry]);
    }
    // An agent that overlaps with this one has the HTTP ports to itself from here.
    if (this.host) this.sockets.closeHttp();
    await this.host?.release();
    await Promise.all(this.sockets.listeners.map((listener) => listener.drain()));
    await Promise.all([this.cacheKeeper.close(), ...this.assembly.sources.map((source) => source.save())]);
    this.sockets.closeHttp();
    this.admin?.close();
    if (this.settings.pidFile) rmSync(this.settings.pidFile, { force: true });
    log.info('stopped');
  }

  saveCache(): Promise<void> {
    return this.cacheKeeper.save();
  }

  whyNotReady(): string[] {
    if (this.phase === 'stopping' || !this.generation) return [this.phase];
    const serving = this.generation.layout.config.mode === 'Required';
    return this.hasRecords() ? (this.host?.whyNotReady(serving) ?? []) : ['kubernetes'];
  }

  status(): Status {
    const { settings, assembly, configurator, generation } = this;
    const { store, destinations, subscription } = assembly;
    const { origin, ...flags } = settings;
    const { hash, usingSaved, rejection } = configurator;
    const whyNotReady = this.whyNotReady();
    const looping = destinations.looping();
    return {
      version: VERSION,
      role: settings.role,
      pid: process.pid,
      uptimeSeconds: Math.round(process.uptime()),
      residentBytes: process.memoryUsage.rss(),
      ready: whyNotReady.length === 0,
      whyNotReady,
      io: this.io,
      configuration: { file: origin.file, hash, usingSaved, rejection, active: generation?.layout.config },
      flags,
      listeners: (generation?.layout.listeners ?? []).map(({ endpoint, role, zones }) => ({
        address: formatEndpoint(endpoint),
        role,
        zones: zones.map(({ name }) => name),
      })),
      cache: { entries: store.size, bytes: store.bytes, maxBytes: store.maxBytes },
      upstreams: destinations.registry
        .health()
        .map((upstream) => ({ ...upstream, looping: looping.includes(upstream.address) })),
      records: assembly.sources.map((source) => ({
        state: source.state,
        live: source.live,
        ageSeconds: source.ageSeconds,
        services: source.store.ofKind('Service').size,
      })),
      subscription: subscription && {
        state: subscription.state,
        lagSeconds: subscription.lagSeconds,
        localDenials: subscription.mayDeny,
      },
      subscribers: assembly.subscriberCount,
      host: this.host?.status(),
    };
  }

  private hasRecords(): boolean {
    return this.assembly.sources.every(({ state }) => state !== 'empty');
  }

  private async activate(config: Config): Promise<void> {
    const { resources, destinations } = this.assembly;
    const before = this.generation;
    const layout = layOut(config, this.settings);
    let next: Generation;
    try {
      next = await this.assembly.build(layout);
      // The kernel gets its fallback before anything slow happens, such as loading the cache.
      await this.setUpHost(next);
      if (!before) await this.prepareFirst();
      await this.sockets.openFor(next);
    } catch (error) {
      resources.rollBack();
      if (before) await this.setUpHost(before);
      throw error;
    }
    const leaving = this.sockets.switchTo(next);
    this.generation = next;
    this.announce(next, before);
    if (before && leaving.length === 0) resources.commit();
    await this.host?.holdLeaseFor(this.sockets.listeners);
    await Promise.all(leaving.map((listener) => listener.drain()));
    // Listeners that were leaving have answered with the old zones until now.
    if (leaving.length > 0) resources.commit();
    destinations.probeForLoops();
  }

  /** There is no configuration to go back to, and the saved cache needs the new zones before the first query. */
  private async prepareFirst(): Promise<void> {
    const { settings, runtime } = this;
    this.assembly.resources.commit();
    await this.cacheKeeper.restore();
    try {
      this.admin = await openAdminServer(settings.stateDir, adminHandler(this, runtime), runtime);
    } catch (error) {
      runtime.log.warn(
        `status, top, tail, flush and probe cannot reach this process: ${messageOf(error)}. Give --state-dir a writable directory`,
      );
    }
  }

  private async setUpHost({ layout, nodeServers }: Generation): Promise<void> {
    const plan = () =>
      planFallbacks(
        layout,
        this.settings,
        this.assembly.destinations.bestFirst(nodeServers.servers.filter(({ tls }) => !tls)),
      );
    await this.host?.follow(plan, layout.config.mode === 'Required');
  }

  private announce({ layout }: Generation, before: Generation | undefined): void {
    const { log } = this.runtime;
    const { mode } = layout.config;
    for (const notice of layout.notices) log.warn(notice);
    const addresses = (listeners: Generation['layout']['listeners']): string =>
      listeners.map(({ endpoint }) => formatEndpoint(endpoint)).join(', ');
    if (mode === before?.layout.config.mode && addresses(layout.listeners) === addresses(before.layout.listeners))
      return;
    if (mode === 'Required') log.info(`serving DNS on ${addresses(layout.listeners)}`);
    else
      log.info(
        `mode ${mode}: nothing is served${this.host ? '; queries to our addresses take the fallback path' : ''}`,
      );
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
