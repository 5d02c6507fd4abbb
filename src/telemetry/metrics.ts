import type { Metric, Registry } from 'prom-client';
import { require } from '../base/package.js';

// prom-client renders; it does not count. Its `inc` hashes the labels on every call, at forty times the cost of `++`.

export class Cell {
  value = 0;
}

export class Histogram {
  /** Not cumulative; the last is for values above every bound. */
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

export type Labels = Readonly<Record<string, string>>;
export type Reading = readonly [labels: Labels, value: number];
type Kind = 'counter' | 'gauge' | 'histogram';

interface Sample {
  readonly metricName?: string;
  readonly labels: Labels;
  readonly value: number;
}

interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: Kind;
  readonly series: Map<string, { labels: Labels; state: Cell | Histogram }>;
  read?: () => Iterable<Reading>;
}

/** Labels come from configuration and fixed sets, so only endless reloads could reach this. */
const MAX_SERIES_PER_METRIC = 10_000;

export function doubling(first: number, count: number): Float64Array {
  return Float64Array.from({ length: count }, (_, index) => first * 2 ** index);
}

/** CoreDNS's buckets. */
export const TIME_BUCKETS = doubling(0.00025, 16);

function* samplesOf({ name, series, read }: Family): Generator<Sample> {
  for (const [labels, value] of read?.() ?? []) yield { labels, value };
  for (const { labels, state } of series.values()) {
    if (state instanceof Cell) {
      yield { labels, value: state.value };
      continue;
    }
    let total = 0;
    for (const [bucket, count] of state.counts.entries()) {
      total += count;
      yield {
        metricName: `${name}_bucket`,
        labels: { ...labels, le: String(state.bounds[bucket] ?? '+Inf') },
        value: total,
      };
    }
    yield { metricName: `${name}_sum`, labels, value: state.sum };
    yield { metricName: `${name}_count`, labels, value: total };
  }
}

/** Asking twice for one name and the same labels gives the same cell, so counts survive a reload. */
export class Metrics {
  private readonly families = new Map<string, Family>();
  private readonly refreshers: (() => Promise<void>)[] = [];
  private readonly overflow = this.counter(
    'neardns_metric_series_dropped_total',
    'Series not exported because a metric has too many.',
  );

  counter(name: string, help: string, labels: Labels = {}): Cell {
    return this.series(this.family(name, help, 'counter'), labels, () => new Cell());
  }

  gauge(name: string, help: string, labels: Labels = {}): Cell {
    return this.series(this.family(name, help, 'gauge'), labels, () => new Cell());
  }

  histogram(name: string, help: string, bounds: Float64Array, labels: Labels = {}): Histogram {
    return this.series(this.family(name, help, 'histogram'), labels, () => new Histogram(bounds));
  }

  /** A metric that is read at each scrape: a counter if its name ends in `_total`, else a gauge. */
  computed(name: string, help: string, read: () => number | Iterable<Reading>): void {
    this.family(name, help, name.endsWith('_total') ? 'counter' : 'gauge').read = () => {
      const result = read();
      return typeof result === 'number' ? [[{}, result]] : result;
    };
  }

  /** For readings that cost too much to keep current while nobody looks. */
  onRefresh(refresher: () => Promise<void>): void {
    this.refreshers.push(refresher);
  }

  async refresh(): Promise<void> {
    await Promise.all(this.refreshers.map((refresher) => refresher()));
  }

  /** Prometheus's text format. */
  async render(): Promise<string> {
    await this.refresh();
    // The package's index also loads its cluster, push-gateway and OpenTelemetry support, which cost 10 MiB.
    const registry = new (require('prom-client/lib/registry.js') as typeof Registry)();
    for (const family of this.families.values()) {
      const values = [...samplesOf(family)];
      const metric = {
        name: family.name,
        get: () => ({ name: family.name, help: family.help, type: family.type, values }),
      };
      if (values.length > 0) registry.registerMetric(metric as unknown as Metric);
    }
    return registry.metrics();
  }

  private family(name: string, help: string, type: Kind): Family {
    const family = this.families.get(name) ?? { name, help, type, series: new Map() };
    this.families.set(name, family);
    return family;
  }

  private series<State extends Cell | Histogram>(family: Family, labels: Labels, create: () => State): State {
    const key = JSON.stringify(labels);
    const existing = family.series.get(key);
    if (existing) return existing.state as State;
    const state = create();
    if (family.series.size < MAX_SERIES_PER_METRIC) family.series.set(key, { labels, state });
    else this.overflow.value++;
    return state;
  }
}
