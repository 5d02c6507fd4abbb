import type { AdminRequest, TopReport } from '../../app/admin.js';
import { sleep, systemClock } from '../../base/clock.js';
import { askAgent } from '../../server/admin-client.js';
import type { Ranked } from '../../telemetry/top-list.js';
import type { FlagsOf } from '../flags.js';
import { describeUpstream, milliseconds, paint, printJson, printLines } from '../output.js';
import { stateDirOf } from '../state-dir.js';

const REFRESH_MS = 1000;
const SCREEN = { enter: '\x1b[?1049h\x1b[?25l\x1b[?7l', leave: '\x1b[?7h\x1b[?25h\x1b[?1049l', clear: '\x1b[H\x1b[J' };
/** The summary, and a gap and a title for each list. */
const FIXED_ROWS = 12;

function describe(report: TopReport, limit: number): string[] {
  const { queriesPerSecond, queries, windowSeconds, hitRatio, latencyMs, upstreams } = report;
  const list = (title: string, rows: readonly Ranked[]): string[] => [
    '',
    paint('bold', title),
    ...(rows.length > 0
      ? rows.slice(0, limit).map(({ key, count }) => paint(undefined, `${String(count).padStart(10)}  ${key}`))
      : [paint('dim', '      none')]),
  ];
  return [
    `${queriesPerSecond.toFixed(1)} queries/s   hits ${(100 * hitRatio).toFixed(1)}%   p50 ${milliseconds(latencyMs.p50)}   p99 ${milliseconds(latencyMs.p99)}`,
    `Upstreams: ${upstreams.map((upstream) => paint(upstream.healthy && !upstream.looping ? 'green' : 'red', describeUpstream(upstream))).join(', ') || 'none'}`,
    paint('dim', `${queries} queries in the last ${windowSeconds}s; the counts below are approximate`),
    ...list('Clients', report.clients),
    ...list('Names', report.names),
    ...list('Failing names', report.failingNames),
    ...list('Names that do not exist', report.missingNames),
  ];
}

async function showLive(fetch: () => Promise<TopReport>, limit: number): Promise<never> {
  const { stdin, stdout } = process;
  let report = await fetch();
  stdout.write(SCREEN.enter);
  const leave = (): unknown => stdout.write(SCREEN.leave);
  process.once('exit', leave);
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
  // In raw mode Ctrl-C arrives as a byte.
  if (stdin.isTTY)
    stdin.setRawMode(true).on('data', (key) => (key.includes('q') || key.includes(3)) && process.exit(0));
  try {
    for (;;) {
      const fitting = Math.max(Math.floor(((stdout.rows || 40) - FIXED_ROWS) / 4), 1);
      stdout.write(
        `${SCREEN.clear}${describe(report, Math.min(limit, fitting)).join('\n')}\n${paint('dim', 'q quits')}`,
      );
      await sleep(systemClock, REFRESH_MS);
      report = await fetch();
    }
  } finally {
    process.off('exit', leave);
    leave();
  }
}

export async function run(flags: FlagsOf<'top'>): Promise<number> {
  const { limit = 10 } = flags;
  const request: AdminRequest = { command: 'top', limit };
  const fetch = (): Promise<TopReport> => askAgent({ stateDir: stateDirOf(flags) }, request);
  if (flags.json) printJson(await fetch());
  else if (process.stdout.isTTY) await showLive(fetch, limit);
  else printLines(describe(await fetch(), limit));
  return 0;
}
