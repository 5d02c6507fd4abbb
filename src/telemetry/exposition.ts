import { Gauge, type MetricType, Registry } from 'prom-client';

// prom-client renders; it does not count. Its `inc` hashes the labels on every call, at forty times the cost of `++`.

export type Labels = Readonly<Record<string, string>>;

export interface MetricHead {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
}

export interface Sample {
  /** A histogram's samples have names of their own. */
  readonly metricName?: string;
  readonly labels: Labels;
  readonly value: number;
}

/** A metric of any type whose values are given to it. */
class GivenMetric extends Gauge {
  constructor(
    private readonly head: MetricHead,
    private readonly samples: Sample[],
    registry: Registry,
  ) {
    super({ name: head.name, help: head.help, registers: [registry] });
  }

  override async get() {
    // The library's types declare an enumeration where its code uses these strings.
    return { ...(await super.get()), type: this.head.type as unknown as MetricType, values: this.samples };
  }
}

/** Renders a metric's description and these samples in Prometheus's text format. */
export function renderMetric(head: MetricHead, samples: Sample[]): Promise<string> {
  const registry = new Registry();
  new GivenMetric(head, samples, registry);
  return registry.metrics();
}
