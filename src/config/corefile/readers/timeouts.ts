import type { TcpTimeouts, ZoneConfig } from '../../model.js';
import type { Directive, Draft } from '../directive.js';

const DEFAULT_CANCEL_MS = 5001;
/** CoreDNS lets an upstream's reply arrive for this long even after it has cancelled the query. */
const MIN_CANCEL_MS = 2000;
const MIN_QUIET_MS = 1000;
const MAX_WRITTEN_MS = 24 * 3_600_000;
/** The kernel's rules remember a quiet connection as the agent's for a minute. */
const MAX_QUIET_MS = 45_000;

export function readCancel(directive: Directive): number {
  const afterMs = directive.remaining > 0 ? directive.duration() : DEFAULT_CANCEL_MS;
  if (afterMs === 0) directive.fail('its time must be above zero', 'write one such as 5s');
  else if (afterMs < MIN_CANCEL_MS) directive.notice('as in CoreDNS, an upstream still gets 2s to reply');
  return Math.max(afterMs, MIN_CANCEL_MS);
}

function readTimeout(option: Directive): number {
  const isSeconds = /^\d+$/.test(option.peek() ?? '');
  const ms = isSeconds ? option.whole(1, MAX_WRITTEN_MS / 1000) * 1000 : option.duration(MAX_WRITTEN_MS);
  if (ms < MIN_QUIET_MS) option.fail('it is shorter than 1s', 'lengthen it');
  if (ms > MAX_QUIET_MS) option.notice(`it counts as ${MAX_QUIET_MS / 1000}s: no connection stays quiet for longer`);
  return Math.min(ms, MAX_QUIET_MS);
}

export function readTimeouts(directive: Directive, zone: ZoneConfig): TcpTimeouts {
  const config: Draft<TcpTimeouts> = { ...zone.timeouts };
  directive.options({
    read: (option) => Object.assign(config, { readMs: readTimeout(option) }),
    write: (option) => Object.assign(config, { writeMs: readTimeout(option) }),
    idle: (option) => Object.assign(config, { idleMs: readTimeout(option) }),
  });
  if (!directive.statement.block?.length) directive.fail('it sets no timeout', 'add read, write or idle');
  return config;
}
