import { OperatorError } from '../../base/errors.js';
import { plural } from '../../base/text.js';
import type { Plan } from '../../plan/plan.js';
import type { Settings } from '../../plan/settings.js';
import { recentQuestions } from '../../stages/cache/recent.js';
import type { CacheStore } from '../../stages/cache/store.js';
import type { Runtime } from '../../telemetry/runtime.js';
import type { OpenTransports } from '../../transport/network.js';
import { FailedTrials } from './failed-trials.js';
import { type Baseline, MAX_TRIED_ZONES, TrialFailed, tryPlan } from './trial.js';

/** Runs a server's trials, and remembers those that have failed. */
export class Trials {
  readonly failed = new FailedTrials(this.settings, this.runtime);
  /** One reload may come to the same plan by several roads, and tries it only once. */
  private latest: { readonly planDigest: string; readonly error: TrialFailed } | undefined;
  private cutShort: (() => void) | undefined;
  private closed = false;

  constructor(
    private readonly settings: Settings,
    private readonly store: CacheStore,
    private readonly openTransports: OpenTransports,
    private readonly runtime: Runtime,
  ) {}

  beginReload(): void {
    this.latest = undefined;
  }

  /** Throws if the plan must not be served. */
  async run(plan: Plan, planDigest: string, findBaseline: () => Promise<Baseline | undefined>): Promise<void> {
    // The other modes take the cache out of the path, and nothing may stand in the way of that.
    if (!this.settings.triesEdits || plan.config.mode !== 'Required') return;
    if (this.latest?.planDigest === planDigest) throw this.latest.error;
    const baseline = await findBaseline();
    const { clock, log } = this.runtime;
    const ended = new Promise<void>((resolve) => {
      this.cutShort = resolve;
    });
    const evidence = { recent: recentQuestions(this.store), earlier: this.failed.list };
    const network = { openTransports: this.openTransports, clock, ended };
    try {
      const untried = baseline && !this.closed ? await tryPlan(plan, baseline, evidence, network) : 0;
      if (untried > 0)
        log.warn(
          `a trial covers ${MAX_TRIED_ZONES} zones, so ${plural(untried, 'more is', 'more are')} served untried`,
        );
    } catch (error) {
      if (error instanceof TrialFailed) {
        this.latest = { planDigest, error };
        this.failed.set(error.failures);
      }
      throw error;
    }
    if (this.closed) throw new OperatorError('the server is stopping, so the edit has not been tried');
  }

  close(): void {
    this.closed = true;
    this.cutShort?.();
    this.failed.saver.close();
  }
}
