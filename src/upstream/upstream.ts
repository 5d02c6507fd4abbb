import { formatEndpoint } from '../base/address.js';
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
import { Attempt, type AttemptContext, type AttemptPlan, type Received } from './attempt.js';
import { EdnsSupport } from './edns.js';
import { Health } from './health.js';

export interface Reply extends Omit<Received, 'protocol'> {
  /** The way is written as in `tcp://10.96.0.10:53`. */
  readonly via: string;
}

export interface Asked {
  cancel(): void;
}

const TEST_TIMEOUT_MS = 5000;
const TCP_RETEST_MS = 5000;

export class Upstream {
  readonly label: string;
  readonly health: Health;
  readonly latency: RecentLatency;
  private readonly context: AttemptContext;
  private readonly via: Record<Protocol, string>;
  private tcpRetestAt = 0;
  private readonly durations: (Histogram | undefined)[] = [];

  constructor(
    readonly server: Server,
    private readonly config: ConnectionSpec,
    private readonly transports: Transports,
    private readonly runtime: Runtime,
  ) {
    const { log, metrics, clock } = runtime;
    this.label = formatEndpoint(server);
    this.latency = new RecentLatency(clock);
    this.via = { udp: `udp://${this.label}`, tcp: server.tls ? formatServer(server) : `tcp://${this.label}` };
    const labels = { proxy_name: 'forward', to: this.label };
    const failures = metrics.counter('coredns_proxy_healthcheck_failures_total', 'Failed health checks.', labels);
    const checkOver = server.tls || config.transport === 'tcp' ? 'tcp' : 'udp';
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
    this.context = {
      transports,
      edns: new EdnsSupport(clock, config.isMember),
      clock,
      onHeard: () => this.health.confirm(),
    };
  }

  /** Cluster DNS is asked over UDP while no connection to it can be made, because some firewalls pass only UDP. */
  usable(protocol: Protocol): Protocol {
    if (protocol === 'udp' || !this.config.isMember || !this.transports.tcp.isUnreachable) return protocol;
    const now = this.runtime.clock.now();
    if (now >= this.tcpRetestAt) {
      this.tcpRetestAt = now + TCP_RETEST_MS;
      this.test({ question: { name: this.config.health.domain, type: Type.NS, class: CLASS_IN }, edns: false }, 'tcp');
    }
    return 'udp';
  }

  ask(plan: AttemptPlan, done: (result: Reply | Error) => void): Asked {
    const { clock } = this.runtime;
    const startedAt = clock.now();
    return new Attempt(this.server.tls ? { ...plan, protocol: 'tcp' } : plan, this.context, (result) => {
      if (result instanceof Error) {
        this.health.suspect();
        done(result);
        return;
      }
      const { message, protocol, request } = result;
      const tookMs = clock.now() - startedAt;
      this.health.lastRoundTripMs = tookMs;
      // Cluster DNS passes other names on, so their times are those of the servers behind it.
      const { isMember, health } = this.config;
      if (!isMember || isWithin(request.question.name.toLowerCase(), health.domain))
        this.latency.add(startedAt, tookMs);
      this.duration(message.flags & RCODE_MASK).observe(tookMs / 1000);
      if (plan.request.edns && this.context.edns.takeRetest()) this.test(plan.request, protocol);
      done({ message, request, via: this.via[protocol] });
    });
  }

  /** Sends a query for which no client waits, to learn whether the server is alive and takes the query in this form. */
  test(request: Request, protocol: Protocol): void {
    const cancel = this.transports[this.server.tls ? 'tcp' : protocol].send(request, (outcome) => {
      stopTimer();
      if (request.edns) this.context.edns.suspects(request, outcome);
      if (!(outcome instanceof Error)) this.health.confirm();
    });
    const stopTimer = this.runtime.clock.after(TEST_TIMEOUT_MS, cancel);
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
