import { type Endpoint, formatEndpoint, isWildcard } from '../base/address.js';
import type { Hooks } from '../resources/resources.js';

/** A serving socket is a bound address whose content can be replaced while it stays open. */
export interface ServingSocket<Content> {
  readonly endpoint: Endpoint;
  serve(content: Content): void;
  /** Answers the queries that the socket has accepted, and then closes it. */
  drain(): Promise<void>;
  close(): void;
}

export type OpenSocket<Content, Socket> = (endpoint: Endpoint, content: Content) => Promise<Socket>;

/** A socket on every address and one on a single address cannot always hold the same port. */
function mayBlock(open: Endpoint, wanted: Endpoint): boolean {
  return open.port === wanted.port && (isWildcard(open.address) || isWildcard(wanted.address));
}

/** The open sockets of one kind. A transaction opens and closes only those that differ between two plans. */
export class Sockets<Content, Socket extends ServingSocket<Content>> {
  private readonly open = new Map<string, { socket: Socket; content: Content }>();

  /** The sockets that the serving plan wants, and that could not be opened. */
  private missing: readonly (readonly [Endpoint, Content])[] = [];

  constructor(private readonly openSocket: OpenSocket<Content, Socket>) {}

  get all(): Socket[] {
    return Array.from(this.open.values(), ({ socket }) => socket);
  }

  get unopened(): Endpoint[] {
    return this.missing.map(([endpoint]) => endpoint);
  }

  /**
   * A new socket serves as soon as it is open. The others switch at the commit, or are drained after it.
   * @param tolerate If given, it is told of each socket that cannot be opened, and the others go on unless it throws.
   */
  async prepare(
    wanted: readonly (readonly [Endpoint, Content])[],
    tx: Hooks,
    tolerate?: (error: unknown) => void,
  ): Promise<void> {
    const contents = new Map(wanted.map(([endpoint, content]) => [formatEndpoint(endpoint), content]));
    const unwanted = (): Socket[] => this.all.filter(({ endpoint }) => !contents.has(formatEndpoint(endpoint)));
    for (const [endpoint, content] of wanted) {
      if (this.open.has(formatEndpoint(endpoint))) continue;
      await this.add(endpoint, content)
        .catch((error) => {
          const blocking = unwanted().filter((socket) => mayBlock(socket.endpoint, endpoint));
          if (blocking.length === 0) throw error;
          for (const socket of blocking) this.suspend(socket.endpoint, tx);
          return this.add(endpoint, content);
        })
        .catch(tolerate);
      tx.onRollback(() => this.take(endpoint)?.socket.close());
    }
    const leaving = unwanted();
    tx.onCommit(() => {
      this.missing = wanted.filter(([endpoint]) => !this.open.has(formatEndpoint(endpoint)));
      for (const { endpoint } of leaving) this.take(endpoint);
      for (const [key, entry] of this.open) {
        entry.content = contents.get(key) ?? entry.content;
        entry.socket.serve(entry.content);
      }
    });
    tx.onRetire(async () => void (await Promise.all(leaving.map((socket) => socket.drain()))));
  }

  /** Tries again to open the sockets that `prepare` had to leave out. Returns those that are now open. */
  async openMissing(): Promise<Endpoint[]> {
    const opened: Endpoint[] = [];
    for (const entry of this.missing) {
      const [endpoint, content] = entry;
      const socket = await this.openSocket(endpoint, content).catch(() => undefined);
      // A reload or a stop may have come meanwhile.
      if (!this.missing.includes(entry) || this.open.has(formatEndpoint(endpoint))) socket?.close();
      else if (socket) {
        this.open.set(formatEndpoint(endpoint), { socket, content });
        this.missing = this.missing.filter((other) => other !== entry);
        opened.push(endpoint);
      }
    }
    return opened;
  }

  async drain(): Promise<void> {
    const sockets = this.all;
    this.missing = [];
    this.open.clear();
    await Promise.all(sockets.map((socket) => socket.drain()));
  }

  private async add(endpoint: Endpoint, content: Content): Promise<void> {
    this.open.set(formatEndpoint(endpoint), { socket: await this.openSocket(endpoint, content), content });
  }

  private take(endpoint: Endpoint): { socket: Socket; content: Content } | undefined {
    const entry = this.open.get(formatEndpoint(endpoint));
    this.open.delete(formatEndpoint(endpoint));
    return entry;
  }

  /** Closing a socket is the one step of preparing that takes something away, so a rollback opens it again. */
  private suspend(endpoint: Endpoint, tx: Hooks): void {
    const entry = this.take(endpoint);
    if (!entry) return;
    entry.socket.close();
    tx.onRollback(() => this.add(endpoint, entry.content));
  }
}
