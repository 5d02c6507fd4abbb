import { pauseIfDue } from '../base/slices.js';
import { KIB } from '../base/units.js';
import { type Labels, type MetricHead, renderMetric, type Sample } from './exposition.js';

export class MetricValue {
  value = 0;
}

export class Histogram {
  /** The counts are not cumulative. The last one is for values above every bound. */
  readonly counts: Float64Array;
  sum = 0;

  constructor(readonly bounds: Float64Array) {
    this.counts = new Float64Array(bounds.length + 1);
  }

  observe(value: number): void {
    const { bounds } = this;
    let bucket = 0;
    while (bucket < bounds.length && value > bounds[bucket]) bucket++;
    this.counts[bucket]++;
    this.sum += value;
  }
}

export type Reading = readonly [labels: Labels, value: number];
interface Series {
  readonly labels: Labels;
  readonly state: MetricValue | Histogram;
  readonly owners: Set<Metrics>;
}

interface Family extends MetricHead {
  readonly series: Map<string, Series>;
  read?: () => Iterable<Reading>;
}

/** Labels come from the configuration and from fixed sets, so only a huge configuration reaches this limit. */
const MAX_SERIES_PER_METRIC = 10_000;

/** Scrapes are too rare for V8 to compile their code, so this many samples take about 0.3 ms. */
const SAMPLES_PER_STEP = 16;
const PIECE_BYTES = 32 * KIB;

export function doubling(first: number, count: number): Float64Array {
  return Float64Array.from({ length: count }, (_, index) => first * 2 ** index);
}

/** These buckets are CoreDNS's. */
export const TIME_BUCKETS = doubling(0.00025, 16);

function histogramSamples(name: string, labels: Labels, { counts, bounds, sum }: Histogram): Sample[] {
  let total = 0;
  const buckets = Array.from(counts, (count, bucket) => {
    total += count;
    return { metricName: `${name}_bucket`, labels: { ...labels, le: String(bounds[bucket] ?? '+Inf') }, value: total };
  });
  return [
    ...buckets,
    { metricName: `${name}_sum`, labels, value: sum },
    { metricName: `${name}_count`, labels, value: total },
  ];
}

/** Yields the samples of one series at a time, so that a histogram's buckets are read at the same moment. */
function* samplesOf({ name, series, read }: Family): Generator<Sample[]> {
  for (const [labels, value] of [...(read?.() ?? [])]) yield [{ labels, value }];
  // The copy keeps a series from appearing twice if a reload replaces it during the scrape.
  for (const { labels, state, owners } of [...series.values()]) {
    if (![...owners].some(({ visible }) => visible)) continue;
    yield state instanceof MetricValue ? [{ labels, value: state.value }] : histogramSamples(name, labels, state);
  }
}

/** Renders a few samples at a time, with pauses for queries. A metric without samples is left out. */
async function* linesOf(family: Family): AsyncGenerator<string> {
  const waiting: Sample[] = [];
  /** Only the first piece keeps the metric's description, which is this long. */
  let skipped: number | undefined;
  const render = async (): Promise<string> => {
    await pauseIfDue();
    return (await renderMetric(family, waiting.splice(0))).slice(skipped);
  };
  for (const samples of samplesOf(family)) {
    if (waiting.push(...samples) < SAMPLES_PER_STEP) continue;
    yield await render();
    skipped ??= (await renderMetric(family, [])).length;
  }
  if (waiting.length > 0) yield await render();
}

/**
 * The process's metrics, or a child that owns some of their series. A series is exported while any of its owners is
 * visible. Owners that ask for the same name and labels share one value, so counts survive a reload.
 */
export class Metrics {
  private readonly families: Map<string, Family>;
  private readonly refreshers: (() => Promise<void>)[];
  private readonly overflow: MetricValue;
  private readonly releases: (() => void)[] = [];
  private readonly children = new Set<Metrics>();
  private state: 'hidden' | 'shown' | 'closed';

  constructor(private readonly parent?: Metrics) {
    this.families = parent?.families ?? new Map();
    this.refreshers = parent?.refreshers ?? [];
    this.state = parent ? 'hidden' : 'shown';
    this.overflow =
      parent?.overflow ??
      this.counter('neardns_metric_series_dropped_total', 'Series not exported because a metric has too many.');
  }

  get visible(): boolean {
    return this.state === 'shown' && (this.parent?.visible ?? true);
  }

  /** A new owner of series, which stays hidden until `show` is called. */
  child(): Metrics {
    const child = new Metrics(this);
    this.children.add(child);
    return child;
  }

  show(): void {
    if (this.state === 'hidden') this.state = 'shown';
  }

  /** Stops exporting this owner's series, at no cost however many they are. `close` then frees them. */
  retire(): void {
    this.state = 'closed';
  }

  /** Removes the series of this owner and its children, unless they have another owner. */
  close(): void {
    this.retire();
    this.parent?.children.delete(this);
    for (const child of this.children) child.close();
    for (const release of this.releases.splice(0)) release();
  }

  counter(name: string, help: string, labels: Labels = {}): MetricValue {
    return this.series(this.family(name, help, 'counter'), labels, () => new MetricValue());
  }

  gauge(name: string, help: string, labels: Labels = {}): MetricValue {
    return this.series(this.family(name, help, 'gauge'), labels, () => new MetricValue());
  }

  histogram(name: string, help: string, bounds: Float64Array, labels: Labels = {}): Histogram {
    return this.series(this.family(name, help, 'histogram'), labels, () => new Histogram(bounds));
  }

  /** A metric that is read at each scrape, for the life of the process. A name ending in `_total` makes it a counter. */
  computed(name: string, help: string, read: () => number | Iterable<Reading>): void {
    this.family(name, help, name.endsWith('_total') ? 'counter' : 'gauge').read = () => {
      const result = read();
      return typeof result === 'number' ? [[{}, result]] : result;
    };
  }

  /** A refresher runs before each scrape, for readings that cost too much to keep current all the time. */
  onRefresh(refresher: () => Promise<void>): void {
    this.refreshers.push(refresher);
  }

  async refresh(): Promise<void> {
    await Promise.all(this.refreshers.map((refresher) => refresher()));
  }

  /** Prometheus's text format, in pieces. Joining those of a large scrape would hold up queries. */
  async *render(): AsyncGenerator<string> {
    await this.refresh();
    let text = '';
    for (const family of this.families.values()) {
      for await (const lines of linesOf(family)) {
        text += lines;
        if (text.length < PIECE_BYTES) continue;
        yield text;
        text = '';
      }
    }
    yield text;
  }

  private family(name: string, help: string, type: MetricHead['type']): Family {
    const family = this.families.get(name) ?? { name, help, type, series: new Map() };
    this.families.set(name, family);
    return family;
  }

  private series<State extends MetricValue | Histogram>(family: Family, labels: Labels, create: () => State): State {
    // A query that outlives its configuration must not bring that configuration's series back.
    if (this.state === 'closed') return create();
    const key = JSON.stringify(labels);
    const series = family.series.get(key) ?? { labels, state: create(), owners: new Set<Metrics>() };
    if (series.owners.size === 0 && family.series.size >= MAX_SERIES_PER_METRIC) this.overflow.value++;
    else if (!series.owners.has(this)) {
      family.series.set(key, series);
      series.owners.add(this);
      this.releases.push(() => {
        series.owners.delete(this);
        if (series.owners.size === 0) family.series.delete(key);
      });
    }
    return series.state as State;
  }
}
