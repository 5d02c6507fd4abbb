import { groupBy } from '../base/lists.js';
import { describeSpan, listSome, plural } from '../base/text.js';
import type { HistoryReport } from '../fleet/history.js';
import { nameNodes } from '../fleet/node-groups.js';
import { type NodeEvent, SUM_KINDS, type SumKind, TROUBLE_KINDS } from '../history/entries.js';
import { keyOfAsker, totalOf } from '../history/sums.js';
import { nodeLines, readFromLogLines } from './fleet/lines.js';
import { tableRows } from './layout.js';
import { paint, section } from './output.js';
import { clockTime, type Track, timelineLines } from './timeline.js';

interface View {
  readonly now: number;
  readonly audit: boolean;
  readonly limit: number;
  readonly drawsTimeline: boolean;
}

type Lookup = HistoryReport['lookups'][number];
type Event = HistoryReport['events'][number];

const TITLES: Record<SumKind, string> = {
  failed: 'Failed lookups',
  denied: 'Denied, though the name had resolved before',
  slow: 'Slow lookups',
  blocked: 'Blocked by a filter',
  'would-block': 'Would be blocked, by a filter whose action is Audit',
  audit: 'Lookups of outside names',
};
const PERIODS = { 'upstream-down': 'upstream down', 'failing-open': 'failing open', refused: 'edit refused' } as const;
const MAX_ADDRESSES_SHOWN = 3;
/** Like events of several nodes share a row if they begin within this time. */
const SAME_MOMENT_MS = 120_000;

export function askerOf({ namespace, pod, client }: Lookup): string {
  return pod ? `${namespace}/${pod}` : (client ?? '(other clients)');
}

export function resultOf({ kind, rcodes, error, slowestMs = 0, addresses = [], filters }: Lookup): string {
  if (filters) return `${filters.length > 1 ? 'filters' : 'filter'} ${filters.join(', ')}`;
  if (kind === 'slow') return `up to ${(slowestMs / 1000).toFixed(1)}s`;
  if (kind === 'denied') return rcodes.map((rcode) => (rcode === 'NOERROR' ? 'no such record' : rcode)).join(', ');
  if (addresses.length > 0) return listSome(addresses, MAX_ADDRESSES_SHOWN);
  return `${rcodes.join(', ')}${error ? `: ${error}` : ''}`;
}

/** A column that is empty in every row is left out, with its heading. */
function headedTable(headings: readonly string[], rows: readonly string[][], limit: number): string[] {
  if (rows.length === 0) return [];
  const shown = rows.slice(0, limit);
  const isUsed = (_: string, column: number): boolean => shown.some((row) => row[column] !== '');
  const [heading, ...lines] = tableRows(
    [headings, ...shown].map((row) => row.filter(isUsed)),
    '  ',
  );
  const more = rows.length > limit ? [`  and ${rows.length - limit} more, which --limit or --json shows`] : [];
  return [...heading.map((line) => paint('dim', line)), ...lines.flat(), ...more];
}

function lookupLines(lookups: readonly Lookup[], limit: number): string[] {
  const totals = groupBy(lookups, (sum) => `${sum.node} ${keyOfAsker(sum)} ${sum.name}`).map(totalOf);
  // A lookup that fails all day must not push a new failure off the screen.
  const rows = totals
    .sort((a, b) => b.from - a.from)
    .map((sum) => [
      clockTime(sum.from),
      clockTime(sum.until),
      String(sum.count),
      sum.name ?? '(names left out)',
      askerOf(sum),
      sum.workload ?? '',
      sum.node ?? '',
      resultOf(sum),
    ]);
  return headedTable(['FIRST', 'LAST', 'QUERIES', 'NAME', 'ASKED BY', 'WORKLOAD', 'NODE', 'RESULT'], rows, limit);
}

function describeEvent({ kind, detail }: NodeEvent, unseen: number | undefined): string {
  if (kind === 'started') return `the agent started, ${detail}`;
  if (kind === 'configuration') return `the configuration changed: ${detail}`;
  if (kind === 'refused') return `the configuration was refused: ${detail}`;
  if (kind === 'upstream-down') return `the upstream ${detail} was down`;
  if (kind === 'pods-blocked') return `${detail} kept some pods from the agent`;
  const count = unseen === undefined ? '' : `, with ${plural(unseen, 'query', 'queries')} unseen`;
  return `failing open${count}: ${detail}`;
}

/** Gathers what happened on several nodes at once, so that a rollout or an outage takes one row. */
function acrossNodes(events: readonly Event[]): Event[][] {
  const groups: Event[][] = [];
  for (const alike of groupBy(events, ({ kind, detail, until }) => `${kind} ${detail} ${until === undefined}`)) {
    let group: Event[] = [];
    for (const event of alike) {
      const joins = event.from - group[0]?.from < SAME_MOMENT_MS && !group.some(({ node }) => node === event.node);
      if (!joins) group = [];
      if (group.push(event) === 1) groups.push(group);
    }
  }
  return groups.sort((a, b) => b[0].from - a[0].from);
}

function eventLines(events: readonly Event[], { now, limit }: View): string[] {
  const rows = acrossNodes(events).map((same) => {
    const [first] = same;
    const longestMs = Math.max(...same.map(({ from, until = now }) => until - from));
    const counts = same.flatMap(({ unseen }) => unseen ?? []);
    return [
      clockTime(first.from),
      first.until === first.from ? '' : `${describeSpan(longestMs)}${first.until === undefined ? ' so far' : ''}`,
      nameNodes(same.flatMap(({ node }) => node ?? [])),
      describeEvent(first, counts.length > 0 ? counts.reduce((sum, count) => sum + count) : undefined),
    ];
  });
  return headedTable(['TIME', 'LASTED', 'NODE', 'EVENT'], rows, limit);
}

function tracksOf({ lookups, events }: HistoryReport, now: number): Track[] {
  const spansOf = (kind: NodeEvent['kind']) =>
    events.filter((event) => event.kind === kind).map(({ from, until = now }) => ({ from, until }));
  return [
    ...SUM_KINDS.map(
      (kind): Track => ({
        title: kind === 'audit' ? 'lookups' : kind,
        tone: kind === 'failed' ? 'red' : 'yellow',
        spans: lookups.filter((sum) => sum.kind === kind),
      }),
    ),
    ...Object.entries(PERIODS).map(
      ([kind, title]): Track => ({ title, tone: 'red', spans: spansOf(kind as keyof typeof PERIODS) }),
    ),
    { title: 'edit served', tone: 'green', spans: spansOf('configuration') },
  ];
}

export function noteLines({ nodes }: HistoryReport, audit: boolean): string[] {
  const notes = nodes.flatMap(({ node = 'this agent', auditLog, loggedFrom, failure }) =>
    [
      ...(audit && !auditLog ? ['the audit log is off: give --audit-log, or set agent.auditLog.enabled'] : []),
      ...(failure && failure.kind !== 'forbidden' ? [failure.reason] : []),
      ...(loggedFrom === undefined ? [] : [`its log reaches back only to ${clockTime(loggedFrom)}`]),
    ].map((text) => [node, text] as const),
  );
  return nodeLines(notes, 'yellow');
}

export function historyLines(report: HistoryReport, view: View): string[] {
  const { since, lookups, events, nodes, failures } = report;
  const { now, audit, limit } = view;
  const total = nodes.length + failures.length;
  const scope = nodes.some(({ node }) => !node) ? '' : `, on ${nodes.length} of ${plural(total, 'node')}`;
  const kinds = audit ? (['audit'] as const) : TROUBLE_KINDS;
  const reasons = failures.map(({ node, reason }) => [node, reason] as const);
  const none = audit
    ? 'No lookup of an outside name was recorded.'
    : 'No failed, denied, filtered or slow lookup was recorded.';
  return [
    `The last ${describeSpan(now - since)}${scope}. Times are UTC, and it is ${clockTime(now)} now.`,
    ...readFromLogLines(nodes.map(({ node = '', loggedSecondsAgo }) => ({ name: node, loggedSecondsAgo }))),
    ...(view.drawsTimeline ? section('Timeline', timelineLines(tracksOf(report, now), since, now)) : []),
    ...(lookups.length === 0 && nodes.length > 0 ? ['', none] : []),
    ...kinds.flatMap((kind) =>
      section(
        TITLES[kind],
        lookupLines(
          lookups.filter((sum) => sum.kind === kind),
          limit,
        ),
      ),
    ),
    ...section('Events', eventLines(events, view)),
    ...section('Notes', noteLines(report, audit)),
    ...section('No answer', nodeLines(reasons, 'red')),
  ];
}
