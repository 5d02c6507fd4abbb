import { formatEndpoint } from '../base/address.js';
import type { Cancel } from '../base/clock.js';
import type { ForwardConfig, Server } from '../config/model.js';
import { type Histogram, TIME_BUCKETS } from '../telemetry/metrics.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Message } from '../wire/message.js';
import { RCODE_MASK, Rcode, rcodes } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
import type { Request } from '../wire/request.js';
import { Health } from './health.js';
import { NEEDS_TCP, type Outcome, type Transport } from './transport.js';

export interface Transports {
  readonly udp: Transport;
  readonly tcp: Transport;
}

export interface Reply {
  readonly message: Message;
  /** Such as `tcp://10.96.0.10:53`. */
  readonly via: string;
}

export interface Attempt {
  readonly request: Request;
  readonly protocol: Protocol;
  /** This upstream was already asked, and stayed silent. */
  readonly again: boolean;
}

/** One server: how it is reached, and whether it is well. */
export class Upstream {
  readonly label: string;
  readonly health: Health;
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
    this.via = { udp: `udp://${this.label}`, tcp: `${server.tls ? 'tls' : 'tcp'}://${this.label}` };
    const labels = { proxy_name: 'forward', to: this.label };
    const failures = metrics.counter('coredns_proxy_healthcheck_failures_total', 'Failed health checks.', labels);
    const checkOver = server.tls || config.transport === 'tcp' ? transports.tcp : transports.udp;
    this.health = new Health(config.health, clock, {
      // A truncated reply is a sign of life too.
      send: (request, done) =>
        checkOver.send(request, (outcome) => (outcome === NEEDS_TCP ? this.health.confirm() : done(outcome)), true),
      onFailedCheck: () => failures.value++,
      onChange: (down) =>
        log.limited(
          down ? 'WARNING' : 'INFO',
          'upstream health',
          () => `upstream ${this.label} is ${down ? 'down' : 'up again'}`,
        ),
    });
  }

  /** Asks once, going on over TCP after truncation, and without EDNS if the server rejects that (RFC 6891 section 7). */
  ask(attempt: Attempt, done: (result: Reply | Error) => void): Cancel {
    const startedAt = this.runtime.clock.now();
    let { request } = attempt;
    let protocol = this.server.tls ? 'tcp' : attempt.protocol;
    const onOutcome = (outcome: Outcome): void => {
      if (outcome === NEEDS_TCP) protocol = 'tcp';
      else if (outcome instanceof Error) {
        this.health.suspect();
        done(outcome);
        return;
      } else if (request.edns && !outcome.opt && (outcome.flags & RCODE_MASK) === Rcode.FORMERR) {
        request = { ...request, edns: false };
      } else {
        this.health.confirm();
        this.duration(outcome.flags & RCODE_MASK).observe((this.runtime.clock.now() - startedAt) / 1000);
        done({ message: outcome, via: this.via[protocol] });
        return;
      }
      cancel = this.transports[protocol].send(request, onOutcome);
    };
    let cancel = this.transports[protocol].send(request, onOutcome, attempt.again);
    return () => cancel();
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
