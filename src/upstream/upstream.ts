import { formatEndpoint } from '../base/address.js';
import type { ForwardConfig, Server } from '../config/model.js';
import { formatServer } from '../config/server-address.js';
import { type Histogram, TIME_BUCKETS } from '../telemetry/metrics.js';
import { RecentLatency } from '../telemetry/recent-latency.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Transports } from '../transport/transport.js';
import { RCODE_MASK, rcodes } from '../wire/protocol.js';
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

export class Upstream {
  readonly label: string;
  readonly health: Health;
  readonly latency: RecentLatency;
  private readonly context: AttemptContext;
  private readonly via: Record<Protocol, string>;
  private readonly durations: (Histogram | undefined)[] = [];

  constructor(
    readonly server: Server,
    config: Pick<ForwardConfig, 'health' | 'transport'>,
    private readonly transports: Transports,
    private readonly runtime: Runtime,
  ) {
    const { log, metrics, clock } = runtime;
    this.label = formatEndpoint(server);
    this.latency = new RecentLatency(clock);
    this.via = { udp: `udp://${this.label}`, tcp: server.tls ? formatServer(server) : `tcp://${this.label}` };
    const labels = { proxy_name: 'forward', to: this.label };
    const failures = metrics.counter('coredns_proxy_healthcheck_failures_total', 'Failed health checks.', labels);
    const checkOver = server.tls || config.transport === 'tcp' ? transports.tcp : transports.udp;
    this.health = new Health(config.health, clock, {
      send: (request, done) => checkOver.send(request, done, true),
      onFailedCheck: () => failures.value++,
      onChange: (down) =>
        log.limited(
          down ? 'WARNING' : 'INFO',
          'upstream health',
          () => `upstream ${this.label} is ${down ? 'down' : 'up again'}`,
        ),
    });
    this.context = { transports, edns: new EdnsSupport(clock), clock, onHeard: () => this.health.confirm() };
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
      if (request.edns) this.context.edns.suspects(outcome);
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
