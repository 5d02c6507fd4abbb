import type { Runtime } from '../../telemetry/runtime.js';

/** Sends a pod one untracked byte from a listener. Tells whether a firewall refused it, if a socket is there to try. */
export type IsRefused = (pod: string) => Promise<boolean | undefined>;

/** Replies to the queries from before the switch are still untracked, so their refusal says nothing new. */
const SWITCH_MS = 1000;
const MAX_PODS = 8;

/**
 * Turns connection tracking on where a stateful firewall drops untracked replies, and off again when it no longer does.
 * The tests cost the pods nothing, because the kernel tells the sender of a datagram that a firewall has dropped it.
 */
export class Tracking {
  private changedAt = Number.NEGATIVE_INFINITY;

  /** @param pods The pods that need tracking. They are at first those that an earlier agent found. */
  constructor(
    public pods: readonly string[],
    private readonly isRefused: IsRefused,
    private readonly runtime: Runtime,
  ) {}

  get hasJustChanged(): boolean {
    return this.runtime.clock.now() - this.changedAt < SWITCH_MS;
  }

  /** Takes a pod to which untracked replies have been refused more than once. */
  add(pod: string): void {
    if (!this.pods.includes(pod)) this.replace([...this.pods, pod].slice(-MAX_PODS));
  }

  /**
   * @param isBarred Tells whether a pod is blocked in spite of tracking, and so is no reason for it.
   * @param recentPods Gives other pods to try before tracking ends, since the ones that we know may simply have gone.
   */
  async retest(isBarred: (pod: string) => boolean, recentPods: () => Promise<readonly string[]>): Promise<void> {
    const tested = this.pods;
    if (tested.length === 0) return;
    const tryPods = (pods: readonly string[]) =>
      this.refusedAmong(pods.filter((pod) => !isBarred(pod)).slice(0, MAX_PODS));
    let refused = await tryPods(tested);
    if (refused.length === 0) refused = await tryPods(await recentPods());
    if (this.pods === tested) this.replace(refused);
  }

  private async refusedAmong(pods: readonly string[]): Promise<string[]> {
    const results = await Promise.all(pods.map(this.isRefused));
    return pods.filter((pod, index) => results[index] ?? this.pods.includes(pod));
  }

  private replace(pods: readonly string[]): void {
    const { clock, log } = this.runtime;
    if (pods.length > 0 !== this.pods.length > 0) {
      this.changedAt = clock.now();
      if (pods.length > 0) log.warn(`a firewall drops untracked replies to ${pods[0]}, so queries are now tracked`);
      else log.info('queries skip connection tracking again');
    }
    this.pods = pods;
  }
}
