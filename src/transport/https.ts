import type * as Http2 from 'node:http2';
import type { Socket } from 'node:net';
import { formatEndpoint } from '../base/address.js';
import { type Cancel, type Clock, Timer } from '../base/clock.js';
import { require } from '../base/package.js';
import type { HttpsOptions, Server } from '../config/model.js';
import { mapSections } from '../wire/answer.js';
import type { Bytes } from '../wire/bytes.js';
import { MAX_MESSAGE_BYTES } from '../wire/protocol.js';
import { readReply } from '../wire/reply.js';
import { encodeRequest, type Request } from '../wire/request.js';
import type { PoolOptions } from './tcp-pool.js';
import type { Outcome, Transport } from './transport.js';

interface HttpsTransportOptions extends Pick<PoolOptions, 'idleMs' | 'maxAgeMs'> {
  readonly server: Server;
  readonly https: HttpsOptions;
  readonly connect: () => Socket;
  readonly counters?: PoolOptions['counters'];
}

interface Connection {
  readonly session: Http2.ClientHttp2Session;
  readonly socket: Socket;
  readonly openedAt: number;
  /** This many of the connection's queries are still wanted. */
  wanted: number;
  /** The first query since the connection's last reply was sent at this time. */
  silentSince: number | undefined;
  /** The server's GOAWAY named this stream as the last that it took. Later ones are safe to send again (RFC 9113). */
  lastStreamId: number;
  readonly idleTimer: Timer;
}

const MEDIA_TYPE = 'application/dns-message';
/** A connection that has replied to nothing for this long may have been dropped on the way, so it gets no more. */
const MAX_SILENCE_MS = 1500;

function outcomeOf(request: Request, headers: Http2.IncomingHttpHeaders, body: Bytes): Outcome {
  const status = Number(headers[':status']);
  if (status < 200 || status > 299) return new Error(`the HTTP status is ${status}`);
  const message = readReply(body, request, 0);
  if (!message) return new Error('the HTTP reply holds no answer to the query');
  // An HTTP cache on the way has used up part of each TTL (RFC 8484 section 5.1).
  const age = Number.parseInt(headers.age ?? '', 10);
  if (!(age > 0)) return message;
  return { ...message, ...mapSections(message, (record) => ({ ...record, ttl: Math.max(record.ttl - age, 0) })) };
}

/** DNS over HTTPS (RFC 8484). All queries to a server share one HTTP/2 connection. */
export class HttpsTransport implements Transport {
  private readonly http2: typeof Http2 = require('node:http2');
  private readonly origin: string;
  /** The connection that takes new queries. One that it has replaced closes after its last query. */
  private current: Connection | undefined;
  private closed = false;

  constructor(
    private readonly options: HttpsTransportOptions,
    private readonly clock: Clock,
  ) {
    const { address, port, tls } = options.server;
    this.origin = `https://${formatEndpoint({ address: tls?.serverName ?? address, port })}`;
  }

  send(request: Request, done: (outcome: Outcome) => void): Cancel {
    let cancel: Cancel;
    const attempt = (isFirst: boolean): void => {
      const before = this.current;
      const connection = this.usableConnection();
      cancel = this.exchange(connection, request, (outcome, unheard) => {
        const { lastStreamId } = connection;
        // A server that has taken other queries before it went away makes progress, however often that happens.
        const isLeftOver = lastStreamId > 0 && (unheard?.id ?? Number.POSITIVE_INFINITY) > lastStreamId;
        // A server may close a connection just as it is used again.
        const isUnlucky = connection === before || unheard?.rstCode === this.http2.constants.NGHTTP2_REFUSED_STREAM;
        if (unheard && (isLeftOver || (isFirst && isUnlucky))) attempt(false);
        else done(outcome);
      });
    };
    attempt(true);
    return () => cancel();
  }

  close(): void {
    this.closed = true;
    this.retire();
  }

  private usableConnection(): Connection {
    const { current, options } = this;
    const now = this.clock.now();
    const isOpen = current && !current.session.closed && !current.session.destroyed && !current.socket.destroyed;
    const isYoung = isOpen && (options.maxAgeMs === 0 || now - current.openedAt < options.maxAgeMs);
    if (isYoung && now - (current.silentSince ?? now) < MAX_SILENCE_MS) {
      if (options.counters) options.counters.reused.value++;
      return current;
    }
    this.retire();
    if (options.counters) options.counters.opened.value++;
    const socket = options.connect();
    const settings = { enablePush: false };
    const session = this.http2.connect(this.origin, { createConnection: () => socket, settings });
    // Each query learns of a failure through its own stream.
    session.on('error', () => undefined);
    const connection: Connection = {
      session,
      socket,
      openedAt: now,
      wanted: 0,
      silentSince: undefined,
      lastStreamId: 0,
      idleTimer: new Timer(this.clock),
    };
    session.on('goaway', (_code, lastStreamId: number) => {
      connection.lastStreamId = lastStreamId;
    });
    this.current = connection;
    return connection;
  }

  private retire(): void {
    const { current } = this;
    this.current = undefined;
    if (current) this.closeIfUnused(current);
  }

  private closeIfUnused(connection: Connection): void {
    connection.idleTimer.clear();
    if (connection.wanted > 0) return;
    if (connection === this.current && !this.closed) {
      connection.idleTimer.set(this.options.idleMs, () => this.retire());
      return;
    }
    connection.session.destroy();
    connection.socket.destroy();
  }

  private openStream({ session }: Connection, request: Request): Http2.ClientHttp2Stream {
    const { path, method } = this.options.https;
    // The stream pairs a reply with its query, and an ID of 0 lets HTTP caches work (RFC 8484 section 4.1).
    const message = Buffer.from(encodeRequest(request, 0), 'latin1');
    if (method === 'GET')
      return session.request({ ':path': `${path}?dns=${message.toString('base64url')}`, accept: MEDIA_TYPE });
    const content = { 'content-type': MEDIA_TYPE, 'content-length': message.length };
    return session.request({ ':method': 'POST', ':path': path, accept: MEDIA_TYPE, ...content }).end(message);
  }

  /** `done` is given the stream if the server sent nothing on it. */
  private exchange(
    connection: Connection,
    request: Request,
    done: (outcome: Outcome, unheard: Http2.ClientHttp2Stream | undefined) => void,
  ): Cancel {
    const stream = this.openStream(connection, request);
    let headers: Http2.IncomingHttpHeaders | undefined;
    let body = '';
    let isOver = false;
    connection.idleTimer.clear();
    connection.wanted++;
    connection.silentSince ??= this.clock.now();
    const finish = (outcome?: Outcome): void => {
      if (isOver) return;
      isOver = true;
      connection.wanted--;
      stream.close(this.http2.constants.NGHTTP2_CANCEL);
      this.closeIfUnused(connection);
      if (outcome) done(outcome, headers ? undefined : stream);
    };
    stream.on('response', (received) => {
      headers = received;
      connection.silentSince = undefined;
    });
    stream.on('data', (chunk: Buffer) => {
      if (!isOver) body += chunk.toString('latin1');
      if (body.length > MAX_MESSAGE_BYTES) finish(new Error('the HTTP reply is too long for DNS'));
    });
    stream.on('end', () => headers && finish(outcomeOf(request, headers, body)));
    stream.on('error', (error) => finish(error.cause instanceof Error ? error.cause : error));
    stream.on('close', () => finish(new Error('the server closed the connection')));
    return () => finish();
  }
}
