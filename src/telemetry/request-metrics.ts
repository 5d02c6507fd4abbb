import { type Answer, pluginOf, type Source } from '../wire/answer.js';
import { rcodes, Type, types } from '../wire/protocol.js';
import type { Protocol, Query } from '../wire/query.js';
import type { Labels } from './exposition.js';
import { type Histogram, type Metrics, type MetricValue, TIME_BUCKETS } from './metrics.js';
import { type Observer, rcodeOf, type SentReply } from './observer.js';

// CoreDNS has 8291 where 8191 was meant, and dashboards now rely on that bucket.
const SIZE_BUCKETS = Float64Array.of(0, 100, 200, 300, 400, 511, 1023, 2047, 4095, 8291, 16000, 32000, 48000, 64000);
const LABELLED_TYPES: readonly number[] = [
  Type.A,
  Type.AAAA,
  Type.ANY,
  Type.AXFR,
  Type.CNAME,
  Type.DNSKEY,
  Type.DS,
  Type.HTTPS,
  Type.IXFR,
  Type.MX,
  Type.NS,
  Type.NSEC,
  Type.NSEC3,
  Type.PTR,
  Type.RRSIG,
  Type.SOA,
  Type.SRV,
  Type.SVCB,
  Type.TXT,
];
/** A type's slot is its index in `LABELLED_TYPES` plus one. Slot 0 stands for every other type. */
const TYPE_SLOTS = Uint8Array.from({ length: 256 }, (_, type) => LABELLED_TYPES.indexOf(type) + 1);

interface ProtocolSeries {
  /** The counters are indexed by the type's slot and the address family. */
  readonly requests: (MetricValue | undefined)[];
  readonly requestSize: Histogram;
  readonly responseSize: Histogram;
  readonly duration: Histogram;
}

/** CoreDNS's `dns_*` metrics for one zone of one listener. A series appears when it is first counted. */
export class RequestMetrics implements Observer {
  private udp: ProtocolSeries | undefined = undefined;
  private tcp: ProtocolSeries | undefined = undefined;
  private dnssec: MetricValue | undefined = undefined;
  /** For each rcode, this holds a counter for each stage that has given it. */
  private readonly responses = Array.from({ length: 17 }, (): { source: Source; cell: MetricValue }[] => []);
  private readonly labels: Labels;

  constructor(
    private readonly metrics: Metrics,
    server: string,
    zone: string,
  ) {
    this.labels = { server, zone, view: '' };
  }

  observe(query: Query, answer: Answer, reply: SentReply): void {
    const { protocol, family } = query.client;
    const series = (protocol === 'udp' ? this.udp : this.tcp) ?? this.addProtocol(protocol);
    const slot = 2 * (query.type < 256 ? TYPE_SLOTS[query.type] : 0) + (family === 4 ? 0 : 1);
    (series.requests[slot] ?? this.addRequests(series, slot, query)).value++;
    series.requestSize.observe(query.size);
    series.responseSize.observe(reply.size);
    series.duration.observe(reply.durationMs / 1000);
    this.responseCell(rcodeOf(query, reply), answer.source).value++;
    if (query.dnssecOk) {
      this.dnssec ??= this.metrics.counter('coredns_dns_do_requests_total', 'Queries with the DO bit.', this.labels);
      this.dnssec.value++;
    }
  }

  private addProtocol(proto: Protocol): ProtocolSeries {
    const { metrics } = this;
    const labels = { ...this.labels, proto };
    const series = {
      requests: new Array<MetricValue | undefined>(2 * (LABELLED_TYPES.length + 1)).fill(undefined),
      requestSize: metrics.histogram('coredns_dns_request_size_bytes', 'Sizes of queries.', SIZE_BUCKETS, labels),
      responseSize: metrics.histogram('coredns_dns_response_size_bytes', 'Sizes of replies.', SIZE_BUCKETS, labels),
      duration: metrics.histogram('coredns_dns_request_duration_seconds', 'Time to answer.', TIME_BUCKETS, this.labels),
    };
    this[proto] = series;
    return series;
  }

  private addRequests(series: ProtocolSeries, slot: number, { client, type }: Query): MetricValue {
    const cell = this.metrics.counter('coredns_dns_requests_total', 'Queries received.', {
      ...this.labels,
      proto: client.protocol,
      family: client.family === 4 ? '1' : '2',
      type: LABELLED_TYPES.includes(type) ? types.name(type) : 'other',
    });
    series.requests[slot] = cell;
    return cell;
  }

  private responseCell(rcode: number, source: Source): MetricValue {
    const known = this.responses[rcode];
    for (let index = 0; index < known.length; index++) if (known[index].source === source) return known[index].cell;
    const labels = { ...this.labels, rcode: rcodes.name(rcode), plugin: pluginOf(source) };
    const cell = this.metrics.counter('coredns_dns_responses_total', 'Replies sent.', labels);
    known.push({ source, cell });
    return cell;
  }
}
