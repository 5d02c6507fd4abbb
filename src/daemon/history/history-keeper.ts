import { join } from 'node:path';
import { Timer, within } from '../../base/clock.js';
import { isFields } from '../../base/fields.js';
import { VERSION } from '../../base/package.js';
import { SAVED_BYTES_PER_SECOND } from '../../base/saver.js';
import { serial } from '../../base/serial.js';
import { AUDIT_FILE, HISTORY_FILE } from '../../base/state-files.js';
import type { NodeEvent, Sum } from '../../history/entries.js';
import type { HistoryRequest, NodeHistory, Recorder } from '../../history/recorder.js';
import type { Runtime } from '../../telemetry/runtime.js';
import { isValidName } from '../../wire/name.js';
import { CLASS_IN, types } from '../../wire/protocol.js';
import { makeQuery, SELF } from '../../wire/query.js';
import type { Host } from '../platform.js';
import { HistoryFile } from './history-file.js';
import { Lapses } from './lapses.js';
import { NodeEvents, type NodeState } from './node-events.js';

interface Watched {
  readonly stateDir: string;
  readonly host: Host | undefined;
  state(): NodeState;
  whyIdle(): string | undefined;
}

/** Neither a slow nft nor a log that nobody reads holds up a command or a stop for longer than this. */
const PATIENCE_MS = 1000;
const TOUCH_MS = 15_000;
const ENDED = `the agent ended without notice, up to ${TOUCH_MS / 1000}s after this began`;

/** Adds the node's own events to an agent's history, and carries the history from one agent to the next. */
export class HistoryKeeper {
  private readonly events: NodeEvents;
  private readonly lapses: Lapses | undefined;
  private readonly file: HistoryFile;
  private readonly auditFile: HistoryFile;
  private isRestored = false;
  private readonly touching = new Timer(this.runtime.clock);

  constructor(
    private readonly recorder: Recorder,
    private readonly watched: Watched,
    private readonly runtime: Runtime,
  ) {
    const { stateDir, host, whyIdle } = watched;
    const note = (event: NodeEvent): void => recorder.note(event);
    this.events = new NodeEvents(note, runtime.clock);
    this.lapses = host && new Lapses(host, () => whyIdle() ?? 'the agent stalled', note, runtime.clock);
    this.file = new HistoryFile(
      recorder.history,
      {
        path: join(stateDir, HISTORY_FILE),
        format: { kind: 'history', version: 1 },
        bytesPerSecond: SAVED_BYTES_PER_SECOND.history,
        state: () => ({ digests: this.events.digests, baseline: this.lapses?.baseline }),
      },
      runtime,
    );
    this.auditFile = new HistoryFile(
      recorder.audited,
      {
        path: join(stateDir, AUDIT_FILE),
        format: { kind: 'audit log', version: 1 },
        bytesPerSecond: SAVED_BYTES_PER_SECOND.audit,
        state: () => ({}),
      },
      runtime,
    );
  }

  /** @param isOverlapping The last agent still runs, so nothing has lapsed since it saved. */
  async restore(isOverlapping: boolean): Promise<void> {
    const { recorder, lapses } = this;
    // A start whose first plan fails comes here again with the next.
    if (this.isRestored) return;
    this.isRestored = true;
    const [saved] = await Promise.all([this.file.restore(), this.auditFile.restore()]);
    recorder.onChange = (changed) => (changed === recorder.history ? this.file : this.auditFile).saver.changed();
    this.expire();
    const now = this.runtime.clock.wallNow();
    recorder.note({ kind: 'started', detail: `version ${VERSION}`, from: now, until: now });
    if (!saved) return;
    const { digests, baseline } = saved.state;
    if (isFields(digests)) this.events.digests = Object(digests);
    const aliveAt = Math.min(saved.aliveAt, now);
    const { lookups, events } = recorder.history.select();
    for (const event of events.filter(({ until }) => until === undefined)) {
      if (lapses && event.kind === 'failing-open') lapses.open = event;
      else recorder.note({ ...event, until: Math.max(aliveAt, event.from) });
    }
    if (lapses && typeof baseline === 'number') lapses.baseline = baseline;
    if (lapses && !lapses.open && !isOverlapping) lapses.begin({ kind: 'failing-open', detail: ENDED, from: aliveAt });
    this.rememberDenied(lookups);
  }

  /** Call this once the agent serves, and then every few seconds. */
  readonly look = serial(async () => {
    const { lapses } = this;
    this.touching.repeat(TOUCH_MS, () => {
      this.expire();
      void this.file.touch();
    });
    this.events.look(this.watched.state());
    const baseline = lapses?.baseline;
    await lapses?.look();
    if (lapses?.baseline !== baseline) this.file.saver.changed();
  });

  async read(request: HistoryRequest): Promise<NodeHistory> {
    const { lapses, recorder } = this;
    if (this.touching.isSet) await within(this.runtime.clock, PATIENCE_MS, this.look());
    if (lapses?.open) this.watched.host?.recount();
    if (lapses?.open) recorder.history.add({ events: [lapses.counted(lapses.open)] });
    return recorder.read(request);
  }

  async stop(): Promise<void> {
    await within(this.runtime.clock, PATIENCE_MS, this.look());
    this.touching.clear();
    this.lapses?.stop();
    for (const { saver } of [this.file, this.auditFile]) saver.close();
  }

  async save(): Promise<void> {
    const logged = this.recorder.flush();
    await within(this.runtime.clock, PATIENCE_MS, logged);
    await Promise.all([this.file.saver.flush(), this.auditFile.saver.flush(), logged]);
  }

  private expire(): void {
    const { history, audited } = this.recorder;
    const now = this.runtime.clock.wallNow();
    if (history.expire(now)) this.file.saver.changed();
    if (audited.expire(now)) this.auditFile.saver.changed();
  }

  /** A name that was being denied is no longer in the saved cache, and its denials must go on counting. */
  private rememberDenied(lookups: readonly Sum[]): void {
    const { trouble } = this.recorder;
    for (const { kind, name, types: asked } of lookups) {
      if (kind !== 'denied' || name === undefined || !isValidName(name)) continue;
      for (const type of asked.flatMap((text) => types.parse(text) ?? []))
        trouble.noteResolved(makeQuery({ name, type, class: CLASS_IN }, SELF, this.runtime.clock.now()), 'cluster');
    }
  }
}
