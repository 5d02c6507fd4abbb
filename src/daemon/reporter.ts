import { briefStatus, STATUS_LOG_PERIOD_MS } from '../admin/logged-status.js';
import type { Status } from '../admin/status.js';
import { Timer } from '../base/clock.js';
import { serial } from '../base/serial.js';
import { MIB } from '../base/units.js';
import { HISTORY_MS } from '../history/entries.js';
import type { Settings } from '../plan/settings.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Applier } from './apply.js';
import { HistoryKeeper } from './history/history-keeper.js';
import type { NodeState } from './history/node-events.js';
import type { Platform } from './platform.js';
import type { Reloader } from './reloader.js';

interface Reported {
  readonly settings: Settings;
  readonly platform: Platform;
  readonly applier: Applier;
  readonly reloader: Reloader;
  status(): Status;
  whyNotReady(): string[];
  /** Says why the agent takes no queries, if it knows a reason. */
  whyIdle(): string | undefined;
}

const LOOK_MS = 2000;
/** A status that keeps changing is logged no more often than this. */
const MIN_STATUS_GAP_MS = 5000;
/** The API serves only the newest file of a log, and by default kubelet starts a new one at 10 MiB. */
const RECAP_AFTER_BYTES = 2 * MIB;
/** A reader takes one day of the log, in which a period that began earlier must appear too. */
const RECAP_PERIOD_MS = HISTORY_MS / 2;

/** Looks at the server every few seconds, and keeps its status and history in the part of the log that `view` can read. */
export class Reporter {
  readonly history: HistoryKeeper | undefined;
  private readonly looking = new Timer(this.runtime.clock);
  private logged = { health: '', at: Number.NEGATIVE_INFINITY };
  private recapped = { bytes: 0, at: Number.NEGATIVE_INFINITY };

  constructor(
    private readonly daemon: Reported,
    private readonly runtime: Runtime,
  ) {
    const { settings, platform, applier } = daemon;
    const { stateDir } = settings;
    const watched = { stateDir, host: platform.host, state: () => this.state(), whyIdle: () => daemon.whyIdle() };
    this.history = applier.recorder && new HistoryKeeper(applier.recorder, watched, runtime);
  }

  start(): void {
    this.looking.repeat(LOOK_MS, () => void this.look());
    void this.look();
  }

  /** Call this as the lease is given up. */
  async stop(): Promise<void> {
    this.looking.clear();
    await this.history?.stop();
  }

  private readonly look = serial(async () => {
    const { log, clock } = this.runtime;
    if (!this.looking.isSet) return;
    await this.history?.look();
    const ageMs = clock.now() - this.logged.at;
    if (ageMs < MIN_STATUS_GAP_MS) return;
    const health = this.health();
    const isRecapDue =
      log.written - this.recapped.bytes >= RECAP_AFTER_BYTES || clock.now() - this.recapped.at >= RECAP_PERIOD_MS;
    if (health === this.logged.health && ageMs < STATUS_LOG_PERIOD_MS && !isRecapDue) return;
    this.logged = { health, at: clock.now() };
    const status = briefStatus(this.daemon.status());
    log.record('status', status.ready ? 'ready' : 'not ready', { status });
    if (!isRecapDue) return;
    await this.daemon.applier.recorder?.recap();
    this.recapped = { bytes: log.written, at: clock.now() };
  });

  private state(host = this.daemon.platform.host?.status()): NodeState {
    const { reloader, applier } = this.daemon;
    const { hash, judged, rejection } = reloader;
    const podsBlocked = host?.podsBlocked ?? false;
    return { hash, judged, rejection, downUpstreams: applier.downUpstreams, podsBlocked };
  }

  /** This text changes whenever the status has news, and costs far less than a status. */
  private health(): string {
    const { applier, platform } = this.daemon;
    const host = platform.host?.status();
    const current = [...applier.sources.map(({ live }) => live), applier.subscription?.state];
    const faults = [this.daemon.whyNotReady(), applier.pods?.fault];
    return JSON.stringify([this.state(host), faults, current, host?.leaseHeld, host?.listeners]);
  }
}
