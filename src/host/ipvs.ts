import { existsSync } from 'node:fs';
import { isLinkLocal } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import type { Run } from './run.js';

/** In IPVS mode, kube-proxy puts every Service address on this link. */
export const IPVS_LINK = 'kube-ipvs0';

/** kube-proxy fills its link well within this time of making it. */
const SETTLE_MS = 30_000;

export const IPVS_ADVICE = "listen on the link-local address only, and name that in kubelet's clusterDNS";

export function describeIpvsClash(address: string): string {
  return `cannot take over ${address}: kube-proxy runs in IPVS mode and holds it on ${IPVS_LINK}, so its packets would never reach us`;
}

const hasIpvsLink = (): boolean => existsSync(`/proc/sys/net/ipv4/conf/${IPVS_LINK}`);

/** Which of these addresses kube-proxy serves through IPVS. On most nodes it starts no process. */
export async function heldByIpvs(run: Run, addresses: readonly string[]): Promise<string[]> {
  const candidates = addresses.filter((address) => !isLinkLocal(address));
  if (candidates.length === 0 || !hasIpvsLink()) return [];
  // The link may have thousands of addresses, and searching this short form does not hold up queries.
  const listed = await run('ip', ['-brief', 'address', 'show', 'dev', IPVS_LINK]);
  return candidates.filter((address) => listed.includes(` ${address}/`));
}

/**
 * Watches which of our addresses IPVS holds. Starting `ip` holds up queries for a moment, so the addresses of IPVS's
 * link are listed at each call only while the link is new, and after that once in `SETTLE_MS`.
 */
export class IpvsWatch {
  addresses: readonly string[] = [];
  private seen = { state: '', changedAt: 0, listedAt: 0 };

  constructor(
    private readonly run: Run,
    private readonly clock: Clock,
  ) {}

  async check(ours: readonly string[]): Promise<void> {
    const now = this.clock.now();
    const state = [hasIpvsLink(), ...ours].join();
    if (state !== this.seen.state) this.seen = { state, changedAt: now, listedAt: now };
    if (now - this.seen.changedAt >= SETTLE_MS && now - this.seen.listedAt < SETTLE_MS) return;
    this.seen.listedAt = now;
    this.addresses = await heldByIpvs(this.run, ours).catch(() => this.addresses);
  }
}
