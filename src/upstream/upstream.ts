import { formatEndpoint } from '../base/address.js';
import type { Clock } from '../base/clock.js';
import type { Server } from '../config/model.js';
import { formatServer } from '../config/server-address.js';
import { type Histogram, TIME_BUCKETS } from '../telemetry/metrics.js';
import { RecentLatency } from '../telemetry/recent-latency.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { ConnectionSpec } from '../transport/network.js';
import type { Transports } from '../transport/transport.js';
import { isWithin } from '../wire/name.js';
import { CLASS_IN, RCODE_MASK, rcodes, Type } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
import type { Request } from '../wire/request.js';
import type { AskedServer, AttemptPlan, Reply } from './attempt.js';
import { EdnsSupport } from './edns.js';
import { Health } from './health.js';

const TEST_TIMEOUT_MS = 5000;
const TCP_RETEST_MS = 5000;

export class Upstream implements AskedServer {
  readonly label: string;
  readonly health: Health;
  readonly latency: RecentLatency;
  readonly clock: Clock;
  readonly edns: EdnsSupport;
  readonly via: Record<Protocol, string>;
  private tcpRetestAt = 0;
  private readonly durations: (Histogram | undefined)[] = [];

  constructor(
    readonly server: Server,
    private readonly config: ConnectionSpec,
    readonly transports: Transports,
    private readonly runtime: Runtime,
  ) {
    const { log, metrics, clock } = runtime;
    this.clock = clock;
    this.edns = new EdnsSupport(clock, config.isMember);
    this.label = formatEndpoint(server);
    this.latency = new RecentLatency(clock);
    this.via = { udp: `udp://${this.label}`, tcp: server.tls ? formatServer(server) : `tcp://${this.label}` };
    const labels = { proxy_name: 'forward', to: this.label };
    const failures = metrics.counter('coredns_proxy_healthcheck_failures_total', 'Failed health checks.', labels);
    const checkOver = config.transport === 'tcp' ? 'tcp' : 'udp';
    this.health = new Health(config.health, clock, {
      send: (request, done) => transports[this.usable(checkOver)].send(request, done, true),
      onFailedCheck: () => failures.value++,
      onChange: (down) =>
        log.limited(
          down ? 'WARNING' : 'INFO',
          'upstream health',
          () => `upstream ${this.label} is ${down ? 'down' : 'up again'}`,
        ),
    });
  }

  /** Cluster DNS is asked over UDP while no connection to it can be made, because some firewalls pass only UDP. */
  usable(protocol: Protocol): Protocol {
    if (this.server.tls) return 'tcp';
    if (protocol === 'udp' || !this.config.isMember || !this.transports.tcp.isUnreachable) return protocol;
    const now = this.clock.now();
    if (now >= this.tcpRetestAt) {
      this.tcpRetestAt = now + TCP_RETEST_MS;
      this.test({ question: { name: this.config.health.domain, type: Type.NS, class: CLASS_IN }, edns: false }, 'tcp');
    }
    return 'udp';
  }

  noteReply({ message, protocol, request }: Reply, plan: AttemptPlan, startedAt: number): void {
    const tookMs = this.clock.now() - startedAt;
    this.health.lastRoundTripMs = tookMs;
    // Cluster DNS passes other names on, so their times are those of the servers behind it.
    const { isMember, health } = this.config;
    if (!isMember || isWithin(request.question.name.toLowerCase(), health.domain)) this.latency.add(startedAt, tookMs);
    this.duration(message.flags & RCODE_MASK).observe(tookMs / 1000);
    if (plan.request.edns && this.edns.takeRetest()) this.test(plan.request, protocol);
  }

  /** Sends a query for which no client waits, to learn whether the server is alive and takes the query in this form. */
  test(request: Request, protocol: Protocol): void {
    const cancel = this.transports[this.server.tls ? 'tcp' : protocol].send(request, (outcome) => {
      stopTimer();
      if (request.edns) this.edns.suspects(request, outcome);
      if (!(outcome instanceof Error)) this.health.confirm();
    });
    const stopTimer = this.clock.after(TEST_TIMEOUT_MS, cancel);
  }

  close(): void {
    this.health.close();
    this.transports.udp.close();
    this.transports.tcp.close();
  }

  private duration(rcode: number): Histogram {
    this.durations[rcode] ??= this.runtime.metrics.histogram(
      'coredns_proxy_request_duration_seconds',
      'Time that upstreams took to reply.',
      TIME_BUCKETS,
      {
        proxy_name: 'forward',
        to: this.label,
        rcode: rcodes.name(rcode),
      },
    );
    return this.durations[rcode];
  }
}
