import type { Cancel, Clock } from '../base/clock.js';
import type { Outcome, SendBudget, Transports } from '../transport/transport.js';
import type { Message } from '../wire/message.js';
import { Flag, OWN_UDP_BYTES } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
import { type Request, withoutEdns } from '../wire/request.js';
import type { EdnsSupport } from './edns.js';
import type { Health } from './health.js';

export interface AttemptPlan {
  readonly request: Request;
  readonly protocol: Protocol;
  /** How often this server has already been asked, and stayed silent. */
  readonly repeat: number;
  readonly budget: SendBudget;
  readonly clientUdpSize?: number;
}

/** The server that an attempt asks. */
export interface AskedServer {
  readonly transports: Transports;
  readonly edns: EdnsSupport;
  readonly health: Health;
  readonly clock: Clock;
  /** Each way is written as in `tcp://10.96.0.10:53`. */
  readonly via: Readonly<Record<Protocol, string>>;
  noteReply(reply: Reply, plan: AttemptPlan, startedAt: number): void;
}

export interface Reply {
  readonly message: Message;
  readonly protocol: Protocol;
  readonly via: string;
  /** The request as it was sent, which may be without EDNS. */
  readonly request: Request;
}

/** A firewall may drop TCP or fragments silently. We give up just before the next upstream's reply would be used. */
const FALLBACK_MS = 1900;
const TRUNCATED = new Error('the reply is truncated or malformed');

/**
 * Asks one server one question, and goes on for as long as the way of asking may be what fails: over TCP after
 * truncation, then in a larger datagram, then without EDNS.
 */
export class Attempt {
  private protocol: Protocol;
  private request: Request;
  private triedTcp = false;
  /** An error reply or a part of the answer, to give if nothing better comes. */
  private kept: Reply | undefined = undefined;
  private stopQuery: Cancel;
  private stopTimer: Cancel | undefined = undefined;
  private readonly startedAt = this.server.clock.now();

  constructor(
    private readonly plan: AttemptPlan,
    private readonly server: AskedServer,
    private readonly done: (result: Reply | Error) => void,
  ) {
    this.protocol = plan.protocol;
    this.request = server.edns.adapt(plan.request, plan.repeat);
    this.stopQuery = this.ask(plan.repeat > 0);
  }

  cancel(): void {
    this.stopQuery();
    this.stopTimer?.();
  }

  /** V8 would put a closure that is a field into the old generation, where it keeps the whole miss from being freed. */
  private ask(again: boolean): Cancel {
    const { protocol, request, plan } = this;
    return this.server.transports[protocol].send(request, (outcome) => this.onOutcome(outcome), again, plan.budget);
  }

  private send(protocol: Protocol, request: Request): void {
    this.protocol = protocol;
    this.request = request;
    this.triedTcp ||= protocol === 'tcp';
    this.stopQuery = this.ask(false);
    if (this.kept || this.largerSize())
      this.stopTimer = this.server.clock.after(FALLBACK_MS, () => this.onOutcome(TRUNCATED));
  }

  private onOutcome(outcome: Outcome): void {
    const { protocol, request, plan } = this;
    const { edns, health, via } = this.server;
    this.cancel();
    const blamesEdns = request.edns && edns.suspects(request, outcome);
    if (!request.edns && plan.request.edns) edns.onFallback(outcome);
    if (outcome instanceof Error) {
      this.fallBack(outcome, blamesEdns);
      return;
    }
    health.confirm();
    const reply = { message: outcome, protocol, via: via[protocol], request };
    const isWhole = !(outcome.flags & Flag.TC);
    if (isWhole && !blamesEdns) {
      this.end(reply);
      return;
    }
    if (isWhole ? !this.kept : outcome.answers.length > (this.kept?.message.answers.length ?? 0)) this.kept = reply;
    if (isWhole) this.send(protocol, withoutEdns(request));
    else if (protocol === 'udp' && !this.triedTcp) this.send('tcp', request);
    else this.fallBack(TRUNCATED, true);
  }

  private fallBack(error: Error, blamesEdns: boolean): void {
    const { request, plan } = this;
    const udpSize = this.triedTcp && this.largerSize();
    const wasTruncated = this.triedTcp && plan.protocol === 'udp';
    if (udpSize) this.send('udp', { ...request, udpSize });
    else if (request.edns && !request.dnssecOk && !this.kept && (blamesEdns || wasTruncated)) {
      this.triedTcp = false;
      this.send(plan.protocol, withoutEdns(request));
    } else this.end(this.kept ?? error);
  }

  private end(result: Reply | Error): void {
    if (result instanceof Error) this.server.health.suspect();
    else this.server.noteReply(result, this.plan, this.startedAt);
    this.done(result);
  }

  /** The client's size, if a datagram of that size is still worth trying. */
  private largerSize(): number | undefined {
    const { clientUdpSize = 0, protocol } = this.plan;
    const { edns, udpSize = OWN_UDP_BYTES } = this.request;
    return protocol === 'udp' && edns && clientUdpSize > udpSize ? clientUdpSize : undefined;
  }
}
