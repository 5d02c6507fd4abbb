import type { Clock } from '../base/clock.js';
import { ConnectionLost, type Outcome } from '../transport/transport.js';
import type { Message } from '../wire/message.js';
import { Flag, isConclusive, MIN_UDP_BYTES, Rcode } from '../wire/protocol.js';
import { fullRcode } from '../wire/reply.js';
import { type Request, withoutEdns } from '../wire/request.js';

/** After a good reply to EDNS, a server's failures are put down to other causes for this long. */
const TRUSTED_MS = 10_000;
/** How often a server that is asked without EDNS is tested with it. */
const RETEST_MS = 60_000;
/** A server that fails this often in a row both with and without EDNS is spared the second queries for a while. */
const MAX_USELESS_RETRIES = 5;

/** Whether the reply says something about the name, which a bare denial may not: some servers answer EDNS so. */
function isInformative(message: Message): boolean {
  if (!isConclusive(fullRcode(message))) return false;
  if (message.answers.length > 0) return true;
  return !(message.flags & Flag.TC) && (message.authority.length > 0 || message.opt !== undefined);
}

/** What we have learnt about one server's handling of EDNS (RFC 6891 section 7; RFC 8906 lists the faults). */
export class EdnsSupport {
  private trustedUntil = 0;
  private sparedUntil = 0;
  private uselessRetries = 0;
  /** A server has this time only while it is asked without EDNS. */
  private retestAt: number | undefined;

  /** @param isMember Cluster DNS handles EDNS, so its errors are those of the servers behind it. */
  constructor(
    private readonly clock: Clock,
    private readonly isMember = false,
  ) {}

  /**
   * The form in which to send a request that has gone unanswered `repeat` times. Silence may mean that the server
   * drops EDNS, or that the path drops large replies. It may also mean nothing, so it never costs a client its signatures.
   */
  adapt(request: Request, repeat: number): Request {
    if (!request.edns || (repeat === 0 && (this.retestAt === undefined || request.dnssecOk))) return request;
    const triesSmaller = request.wantsStamps || (repeat === 1 && (this.trusted || request.needsAuthenticData));
    return request.dnssecOk || (triesSmaller && this.retestAt === undefined)
      ? { ...request, udpSize: MIN_UDP_BYTES }
      : withoutEdns(request);
  }

  /** Takes note of what came of a query with EDNS, and tells whether to ask again without. */
  suspects(request: Request, outcome: Outcome): boolean {
    if (outcome instanceof Error) return outcome instanceof ConnectionLost && this.mayGuess(request);
    if (isInformative(outcome)) {
      this.trustedUntil = this.clock.now() + TRUSTED_MS;
      this.retestAt = undefined;
      return false;
    }
    if (this.isMember) return false;
    const rcode = fullRcode(outcome);
    if (rcode === Rcode.FORMERR || rcode === Rcode.NOTIMP || rcode >= Rcode.BADVERS) return true;
    // A truncated reply is first asked for over TCP.
    return !(outcome.flags & Flag.TC) && this.mayGuess(request);
  }

  /** Takes note of what came of a query that was sent without the EDNS that it should have had. */
  onFallback(outcome: Outcome): void {
    const now = this.clock.now();
    if (outcome instanceof Error || outcome.flags & Flag.TC || !isInformative(outcome)) {
      if (++this.uselessRetries % MAX_USELESS_RETRIES === 0) this.sparedUntil = now + TRUSTED_MS;
      return;
    }
    this.uselessRetries = 0;
    // The first query may have been lost or failed by chance, so this verdict is tested at once.
    if (!this.trusted) this.retestAt ??= now;
  }

  /** Whether a test with EDNS is due. The caller sends it, and passes its outcome to `suspects`. */
  takeRetest(): boolean {
    if (this.retestAt === undefined || this.clock.now() < this.retestAt) return false;
    this.retestAt = this.clock.now() + RETEST_MS;
    return true;
  }

  private get trusted(): boolean {
    return this.clock.now() < this.trustedUntil;
  }

  /** Whether a failure that does not name EDNS as its cause may be put down to it. */
  private mayGuess({ dnssecOk }: Request): boolean {
    return !dnssecOk && !this.isMember && !this.trusted && this.clock.now() >= this.sparedUntil;
  }
}
