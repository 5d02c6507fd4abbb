import { systemClock, Timer } from '../base/clock.js';
import { OperatorError } from '../base/errors.js';
import type { Ask } from './ask.js';
import type { AdminRequest } from './commands.js';
import type { SessionReply } from './serve-session.js';

interface Connection {
  write(text: string): void;
  close(): void;
}

/** Runs the connection until it ends. It calls `connect` before the first reply. */
type Run = (hooks: { connect(connection: Connection): void; receive(reply: SessionReply): void }) => Promise<void>;

/** A trace may take as long as the longest `--upstream-timeout`. */
export const TRACE_TIMEOUT_MS = 35_000;

/** A command's end of a session with one agent. */
export class Session {
  private connection: Connection | undefined;
  private readonly waiting = new Map<
    number | undefined,
    { resolve(value: unknown): void; reject(error: unknown): void }
  >();
  private readonly silence = new Timer(systemClock);
  private lastId = 0;
  private unsent = '';
  private failure: unknown;

  /** Resolves once the agent has taken the session. */
  static async open(run: Run): Promise<Session> {
    const session = new Session();
    const begun = session.replyTo(undefined);
    const connect = (connection: Connection): void => {
      session.connection = connection;
    };
    run({ connect, receive: (reply) => session.receive(reply) }).then(
      () => session.close(new OperatorError('the agent has stopped', 'not-running')),
      (error) => session.close(error),
    );
    await begun;
    return session;
  }

  readonly ask: Ask = (request) => this.request({ command: 'ask', ...request });

  async request<Reply>(request: AdminRequest): Promise<Reply> {
    if (this.failure) throw this.failure;
    // The requests of one turn leave together.
    if (this.unsent === '') setImmediate(() => this.flush());
    this.unsent += `${JSON.stringify({ id: ++this.lastId, ...request })}\n`;
    return this.replyTo(this.lastId) as Promise<Reply>;
  }

  close(reason: unknown = new OperatorError('the session is closed')): void {
    if (this.failure) return;
    this.failure = reason;
    this.silence.clear();
    this.connection?.close();
    for (const { reject } of this.waiting.values()) reject(reason);
  }

  private flush(): void {
    if (!this.failure) this.connection?.write(this.unsent);
    this.unsent = '';
  }

  private replyTo(id: number | undefined): Promise<unknown> {
    if (!this.silence.isSet) this.watchSilence();
    return new Promise((resolve, reject) => this.waiting.set(id, { resolve, reject }));
  }

  private receive({ id, value, fault }: SessionReply): void {
    if (fault === undefined) this.waiting.get(id)?.resolve(value);
    else this.waiting.get(id)?.reject(new OperatorError(fault));
    this.waiting.delete(id);
    if (this.waiting.size > 0 && !this.failure) this.watchSilence();
    else this.silence.clear();
  }

  private watchSilence(): void {
    const frozen = `the agent did not answer in ${TRACE_TIMEOUT_MS / 1000}s; it may be frozen`;
    this.silence.set(TRACE_TIMEOUT_MS, () => this.close(new OperatorError(frozen, 'frozen')));
  }
}
