import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Backoff } from '../base/backoff.js';
import { Timer, within } from '../base/clock.js';
import { digestInSlices, shortHash } from '../base/digest.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { FileWatch } from '../base/file-watch.js';
import { SAVED_BYTES_PER_SECOND, Saver } from '../base/saver.js';
import { serial } from '../base/serial.js';
import { configurationFile } from '../base/state-files.js';
import type { Survey } from '../config/corefile/survey.js';
import { formatDiagnostic } from '../config/diagnostics.js';
import { Files, type Seen } from '../config/files.js';
import type { Config, Mode } from '../config/model.js';
import { realSources, replayedSources, type SourceItem, type Sources, withCopies } from '../config/sources.js';
import { compile } from '../plan/compile.js';
import { type Plan, requireServable } from '../plan/plan.js';
import { type FollowSettings, poolLabel, type Settings, SUBSTITUTES } from '../plan/settings.js';
import { PortTaken } from '../server/bind.js';
import type { MetricValue } from '../telemetry/metrics.js';
import { type Runtime, reportPanic } from '../telemetry/runtime.js';
import { readFacts } from './facts.js';
import { loadLastGood, saveLastGood } from './last-good.js';
import { placeholderConfig, salvageGuard } from './placeholder.js';
import { NoPodNames } from './require-pod-names.js';
import { SavedLists } from './saved-lists.js';
import { baselineAtStart, baselineOf } from './trial/baseline.js';
import { TrialFailed } from './trial/trial.js';
import type { Trials } from './trial/trials.js';

const LOG_LEVELS = { warning: 'WARNING', notice: 'INFO' } as const;
/** A disk that takes longer does not hold up the reload, and the save goes on in the background. */
const MAX_SAVE_WAIT_MS = 250;
const FAILING_OPEN = 'there is no good one to serve, so the node fails open until the file is mended';

interface Candidate {
  readonly config: Config;
  /** The files that the configuration was loaded from. */
  readonly items: readonly SourceItem[];
  readonly placeholder?: Plan['placeholder'];
  readonly substitute?: Pick<FollowSettings, 'substitute' | 'withoutAgentRoot'>;
}

/** Reads the configuration, watches its files, and keeps the last good one through bad edits and restarts. */
export class Reloader {
  hash = '';
  /** The serving plan as it was last compiled. Unlike the applied one, it knows where its lines stand now. */
  plan: Plan | undefined;
  /** Why the files on disk are not what is serving. */
  rejection: string | undefined;
  /** The serving configuration comes from the state directory, not from the files. */
  usingSaved = false;
  /** These files were judged last: they are serving, or else `rejection` is about them. */
  judged: Seen = new Files().seen;
  /** What the latest attempt to serve the files on disk has read so far. */
  private attempted = new Files();
  private survey: Survey | undefined;
  private lasting: Files['lasting'] = new Map();
  private planDigest = '';
  private lastGood: readonly SourceItem[] = [];
  private readonly watch: FileWatch;
  /** A port may be freed, a server may come up, and pods may get names, without any file changing. So such a refusal is tried again. */
  private readonly retry = new Timer(this.runtime.clock);
  private readonly retryPauses = new Backoff(1000, 30_000);
  private closed = false;
  private started: Promise<void> | undefined;
  private readonly failures: MetricValue;
  private readonly savedPath: string;
  private readonly saver: Saver;
  private readonly savedLists = new SavedLists(this.settings, this.runtime);

  /** @param apply Must throw, and leave the old plan serving, if it cannot serve the new one. */
  constructor(
    private readonly settings: Settings,
    private readonly apply: (plan: Plan) => Promise<void>,
    private readonly trials: Trials,
    private readonly runtime: Runtime,
  ) {
    const { metrics, clock } = runtime;
    this.watch = new FileWatch(clock, () => void this.reload());
    this.savedPath = join(settings.stateDir, configurationFile(settings.role));
    this.saver = new Saver(
      {
        what: 'the configuration',
        path: this.savedPath,
        bytesPerSecond: () => SAVED_BYTES_PER_SECOND.configuration,
        write: () => saveLastGood(this.savedPath, this.lastGood, clock.wallNow()),
      },
      runtime,
    );
    this.failures = metrics.counter('coredns_reload_failed_total', 'Configurations that were refused.');
    metrics.computed('coredns_reload_version_info', 'The hash of the configuration that is serving.', () => [
      [{ hash: 'sha256', value: this.hash }, 1],
    ]);
    metrics.computed('neardns_config_rejected', '1 while the configuration on disk is refused.', () => [
      [poolLabel(settings), Number(this.rejection !== undefined)],
    ]);
  }

  /** Throws if there is nothing that can be served. */
  start(): Promise<void> {
    this.started = this.serveFirst();
    return this.started;
  }

  /** Reads the files and the facts again. It never rejects. */
  readonly reload = serial(async () => {
    await Promise.allSettled([this.started]);
    if (this.closed || this.hash === '') return;
    const before = [this.planDigest, this.rejection].join();
    const refusal = await this.serveFiles();
    if (this.closed) return;
    if (refusal) {
      await this.serveLastGood();
      const consequence = this.lastGood.length > 0 ? 'the last good one keeps serving' : await this.serveSubstitute();
      this.reject(refusal.faults, consequence ?? FAILING_OPEN);
    } else if (before !== [this.planDigest, this.rejection].join())
      this.runtime.log.info(`reloaded the configuration: ${shortHash(this.hash)}`);
  });

  close(): Promise<void> {
    this.closed = true;
    this.watch.close();
    this.retry.clear();
    this.saver.close();
    this.savedLists.saver.close();
    this.trials.close();
    return this.reload();
  }

  /** Writes what is unsaved, without waiting for its turn on the disk. */
  async save(): Promise<void> {
    await Promise.all([this.saver.flush(), this.savedLists.saver.flush()]);
  }

  private async serveFirst(): Promise<void> {
    const [savedAt, lists] = await Promise.all([
      this.readSaved(),
      this.savedLists.restore(),
      this.trials.failed.restore(),
    ]);
    this.lasting = new Map(lists.map((content) => [content.path, content]));
    const refusal = await this.serveFiles();
    if (!refusal) return;
    if (savedAt !== undefined && (await this.serveLastGood())) {
      this.usingSaved = true;
      this.reject(refusal.faults, `SERVING THE LAST GOOD CONFIGURATION, saved ${new Date(savedAt).toISOString()}`);
      return;
    }
    this.lastGood = [];
    const substitute = await this.serveSubstitute();
    if (substitute) {
      this.reject(refusal.faults, substitute);
      return;
    }
    const { role, host, origin } = this.settings;
    // A file in `Preferred` or `Disabled` is there to be reported on. Its faults must not cause a crash loop.
    const idleMode = role === 'agent' && refusal.mode !== 'Required' ? refusal.mode : undefined;
    const failure = new OperatorError(refusal.faults.join('\n'));
    if (!idleMode && !(host && origin.file !== undefined)) throw failure;
    const config = await placeholderConfig(this.settings, idleMode);
    await this.serve({ config, items: [], placeholder: idleMode ? 'ready' : 'not ready' }).catch(() =>
      Promise.reject(failure),
    );
    this.reject(refusal.faults, idleMode ? 'its mode asks for nothing to be served' : FAILING_OPEN);
  }

  private watched(sources: Sources): Files {
    return new Files(sources, (path) => this.watch.add(path), this.lasting);
  }

  /** Serves what is on disk, or returns why it cannot. */
  private async serveFiles(): Promise<{ faults: string[]; mode?: Mode | undefined } | undefined> {
    this.watch.clear();
    this.retry.clear();
    this.trials.beginReload();
    const files = this.watched(realSources);
    this.attempted = files;
    try {
      const { config, diagnostics, mode } = await this.settings.origin.load(files);
      const faults: string[] = [];
      for (const diagnostic of diagnostics) {
        if (diagnostic.severity === 'error') faults.push(formatDiagnostic(diagnostic));
        else this.runtime.log.write(LOG_LEVELS[diagnostic.severity], formatDiagnostic(diagnostic));
      }
      if (!config) return { faults, mode };
      await this.serve({ config, items: files.items }, files);
    } catch (error) {
      if (!(error instanceof OperatorError)) reportPanic(this.runtime, error);
      const mayPass = error instanceof PortTaken || error instanceof TrialFailed || error instanceof NoPodNames;
      if (mayPass && !this.closed) this.retry.set(this.retryPauses.next(), () => void this.reload());
      return { faults: messageOf(error).split('\n') };
    }
    this.retryPauses.reset();
    this.trials.failed.set([]);
    this.judged = files.seen;
    this.rejection = undefined;
    this.usingSaved = false;
    return undefined;
  }

  /**
   * Serves the last good text, and tells whether that worked. Today's facts are tried first, so that a hosts file or a
   * certificate is still watched. The kept certificates come second, for when one on disk is what is wrong.
   */
  private async serveLastGood(): Promise<boolean> {
    for (const sources of [realSources, withCopies(this.lastGood, realSources)]) {
      try {
        // The text is replayed under today's path, so what was saved for another file is not found.
        const copies = new Files(replayedSources(this.lastGood, realSources));
        const { config } = await this.settings.origin.load(copies);
        if (!config) return false;
        await this.serve({ config, items: copies.items }, this.watched(sources));
        return true;
      } catch (error) {
        if (!(error instanceof OperatorError)) reportPanic(this.runtime, error);
        if (sources !== realSources)
          this.runtime.log.warn(`the last good configuration cannot be applied now: ${messageOf(error)}`);
      }
    }
    return false;
  }

  /** A file that the resolver only follows must never stop it. Returns what is served instead, if anything is. */
  private async serveSubstitute(): Promise<string | undefined> {
    const { role, origin, follow } = this.settings;
    if (role !== 'resolver' || !(follow.corefile ?? follow.agentConfig)) return undefined;
    const { config } = await origin.load(realSources);
    if (!config) return undefined;
    for (const substitute of SUBSTITUTES) {
      for (const withoutAgentRoot of [false, true]) {
        try {
          await this.serve({ config, items: [], substitute: { substitute, withoutAgentRoot } });
          return `serving ${substitute}${withoutAgentRoot ? ", and without the agents' servers for the root zone" : ''}`;
        } catch (error) {
          if (!(error instanceof OperatorError)) reportPanic(this.runtime, error);
          if (!(error instanceof TrialFailed)) break;
        }
      }
    }
    return undefined;
  }

  /** Plans are compared, not configurations, because the same text may now mean something else. */
  private async serve(
    { config, items: loaded, placeholder, substitute }: Candidate,
    files = this.watched(realSources),
  ): Promise<void> {
    const facts = { ...(await readFacts(config, this.settings, files)), earlierSurvey: this.survey };
    const settings = { ...this.settings, follow: { ...this.settings.follow, ...substitute } };
    const compiled = requireServable(await compile(config, settings, facts));
    const plan = { ...compiled, placeholder, ...(placeholder && { guard: await salvageGuard(settings) }) };
    const { inputs, survey, ...served } = plan;
    const planDigest = await digestInSlices(served);
    const hash = await digestInSlices(config);
    const items = [...loaded, ...inputs];
    const isLastGood = !substitute && isDeepStrictEqual(items, this.lastGood);
    if (planDigest !== this.planDigest) {
      const baseline = async () => (this.plan ? baselineOf(this.plan) : baselineAtStart(plan, this.lastGood, settings));
      if (!placeholder && !isLastGood) await this.trials.run(plan, planDigest, baseline);
      await this.apply(plan);
    }
    this.plan = plan;
    this.planDigest = planDigest;
    this.hash = hash;
    // A stand-in reads fewer files, and must not lose the last good content of the others.
    this.lasting = new Map([...(placeholder || substitute ? this.lasting : []), ...files.lasting]);
    if (!placeholder && !substitute) this.savedLists.set(plan.filters?.lists ?? []);
    if (survey?.fault === undefined) this.survey = survey;
    if (placeholder || substitute || isLastGood) return;
    this.lastGood = items;
    this.saver.changed();
    if (this.saver.hasRoom) await within(this.runtime.clock, MAX_SAVE_WAIT_MS, this.saver.flush());
  }

  /** Returns when the last good configuration was saved, if there is one. */
  private async readSaved(): Promise<number | undefined> {
    try {
      const saved = await loadLastGood(this.savedPath);
      this.lastGood = saved?.items ?? [];
      return saved?.savedAt;
    } catch (error) {
      this.runtime.log.warn(`ignoring the configuration saved in ${this.savedPath}: ${messageOf(error)}`);
      return undefined;
    }
  }

  private reject(faults: readonly string[], consequence: string): void {
    this.failures.value++;
    this.judged = this.attempted.seen;
    this.rejection = faults.join('\n');
    for (const fault of faults) this.runtime.log.error(fault);
    this.runtime.log.error(`the configuration is refused; ${consequence}`);
  }
}
