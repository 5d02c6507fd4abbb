import { listSome } from '../../base/text.js';
import type { RouteOrigin } from '../../plan/plan.js';
import type { Report } from '../report.js';

const MAX_NAMES_SHOWN = 6;

/** Says which names take which shortcut, which line prevents one, and which line cannot keep its meaning. */
export function reportFollowing(routes: readonly RouteOrigin[], objections: readonly string[], report: Report): void {
  for (const { zones, names, to, from, shortcut } of routes) {
    const listed = listSome([...zones, ...names], MAX_NAMES_SHOWN);
    report.pass(shortcut ? `shortcut to ${to} for ${listed} (${from})` : `no shortcut for ${listed} (${from})`);
  }
  for (const objection of objections) {
    const [message, fix = 'restore the Corefile'] = objection.split('. Fix: ');
    report.find('corefile-objection', message, fix);
  }
}

export function reportInvalidCorefile(fault: string, report: Report): void {
  const [message, fix = 'correct it'] = fault.split('. Fix: ');
  report.find(
    'corefile-invalid',
    `the cluster's Corefile cannot be loaded, so a CoreDNS pod that restarts will not come up: ${message}`,
    fix,
  );
}
