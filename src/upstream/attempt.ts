import { type Cancel, type Clock, Timer } from '../base/clock.js';
import type { Outcome, SendBudget, Transports } from '../transport/transport.js';
import type { Message } from '../wire/message.js';
import { Flag, OWN_UDP_BYTES } from '../wire/protocol.js';
import type { Protocol } from '../wire/query.js';
import { type Request, withoutEdns } from '../wire/request.js';
import type { EdnsSupport } from './edns.js';

export interface AttemptPlan {
  readonly request: Request;
  readonly protocol: Protocol;
  /** How often this server has already been asked, and stayed silent. */
  readonly repeat: number;
  readonly budget: SendBudget;
  readonly clientUdpSize?: number;
}

export interface AttemptContext {
  readonly transports: Transports;
  readonly edns: EdnsSupport;
  readonly clock: Clock;
  /** The hook runs for any reply, however useless. */
  onHeard(): void;
}

export interface Received {
  readonly message: Message;
  readonly protocol: Protocol;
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
  private kept: Received | undefined = undefined;
  private stopQuery: Cancel;
  private readonly timer = new Timer(this.context.clock);

  constructor(
    private readonly plan: AttemptPlan,
    private readonly context: AttemptContext,
    private readonly done: (result: Received | Error) => void,
  ) {
    this.protocol = plan.protocol;
    this.request = context.edns.adapt(plan.request, plan.repeat);
    this.stopQuery = context.transports[this.protocol].send(this.request, this.onOutcome, plan.repeat > 0, plan.budget);
  }

  cancel(): void {
    this.stopQuery();
    this.timer.clear();
  }

  private send(protocol: Protocol, request: Request): void {
    this.protocol = protocol;
    this.request = request;
    this.triedTcp ||= protocol === 'tcp';
    this.stopQuery = this.context.transports[protocol].send(request, this.onOutcome, false, this.plan.budget);
    if (this.kept || this.largerSize()) this.timer.set(FALLBACK_MS, () => this.onOutcome(TRUNCATED));
  }

  private readonly onOutcome = (outcome: Outcome): void => {
    const { protocol, request, plan } = this;
    const { edns } = this.context;
    this.cancel();
    const blamesEdns = request.edns && edns.suspects(request, outcome);
    if (!request.edns && plan.request.edns) edns.onFallback(outcome);
    if (outcome instanceof Error) {
      this.fallBack(outcome, blamesEdns);
      return;
    }
    this.context.onHeard();
    const received = { message: outcome, protocol, request };
    const isWhole = !(outcome.flags & Flag.TC);
    if (isWhole && !blamesEdns) {
      this.done(received);
      return;
    }
    if (isWhole ? !this.kept : outcome.answers.length > (this.kept?.message.answers.length ?? 0)) this.kept = received;
    if (isWhole) this.send(protocol, withoutEdns(request));
    else if (protocol === 'udp' && !this.triedTcp) this.send('tcp', request);
    else this.fallBack(TRUNCATED, true);
  };

  private fallBack(error: Error, blamesEdns: boolean): void {
    const { request, plan } = this;
    const udpSize = this.triedTcp && this.largerSize();
    const wasTruncated = this.triedTcp && plan.protocol === 'udp';
    if (udpSize) this.send('udp', { ...request, udpSize });
    else if (request.edns && !request.dnssecOk && !this.kept && (blamesEdns || wasTruncated)) {
      this.triedTcp = false;
      this.send(plan.protocol, withoutEdns(request));
    } else this.done(this.kept ?? error);
  }

  /** The client's size, if a datagram of that size is still worth trying. */
  private largerSize(): number | undefined {
    const { clientUdpSize = 0, protocol } = this.plan;
    const { edns, udpSize = OWN_UDP_BYTES } = this.request;
    return protocol === 'udp' && edns && clientUdpSize > udpSize ? clientUdpSize : undefined;
  }
}
