import { Backoff, jitter } from '../base/backoff.js';
import { sleep } from '../base/clock.js';
import { codeOf, messageOf } from '../base/errors.js';
import { isFields } from '../base/fields.js';
import { pauseIfDue } from '../base/slices.js';
import { LineReader } from '../base/text.js';
import type { Runtime } from '../telemetry/runtime.js';
import { MAX_BODY_BYTES } from './body.js';
import { type Api, ApiError } from './client.js';
import { type ListPart, readList } from './list.js';
import type { Schema } from './protobuf.js';

interface ReflectorSink {
  /** The sink reads only these fields of a listed object. */
  readonly schema: Schema;
  /** The sink must take the list whole or not at all, and returns its resource version. */
  replace(parts: AsyncIterable<ListPart>): Promise<string>;
  /** An empty sink has no change that a list could undo, so its list may be a little behind. */
  isEmpty(): boolean;
  update(object: unknown, deleted: boolean): void;
}

/**
 * The server ends each watch after about this long. That is how a quiet watch is told from a dead one, and it is cheap,
 * since the next resumes from the same version.
 */
const WATCH_SECONDS = 12;
const WATCH_GRACE_MS = 4000;
/** A watch that ends sooner was cut short, and the next must wait. */
const HEALTHY_WATCH_MS = 1000;
const MAX_BACKOFF_MS = 10_000;
const MAX_RETRY_AFTER_MS = 300_000;
const MAX_PAGE_FAILURES = 10;
const GONE = 410;
const TOO_MANY_REQUESTS = 429;

const isOverload = (error: unknown): boolean =>
  error instanceof ApiError && (error.status === TOO_MANY_REQUESTS || error.status >= 500);

function needsRelist(error: unknown): boolean {
  // A server that refused connections has restarted, perhaps from a backup that is older than our version.
  if (!(error instanceof ApiError)) return codeOf(error) === 'ECONNREFUSED' || error instanceof SyntaxError;
  return error.status === GONE || /too large resource version/i.test(error.message);
}

/** Lists one kind of object and then watches it, for ever: no reply and no silence ends the loop. */
export class Reflector {
  live = false;
  /** When the API server last showed that we were up to date. */
  confirmedAt: number | undefined;
  private version: string | undefined;
  private hasReadCache = false;
  private readonly backoff = new Backoff(200, MAX_BACKOFF_MS);

  constructor(
    private readonly api: Api,
    private readonly path: string,
    private readonly sink: ReflectorSink,
    private readonly runtime: Runtime,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.runtime;
    while (!signal.aborted) {
      let pauseMs = 0;
      try {
        if (this.version === undefined) await this.list(signal);
        const startedAt = clock.now();
        await this.watch(signal);
        if (clock.now() - startedAt >= HEALTHY_WATCH_MS) this.backoff.reset();
        else pauseMs = this.backoff.next();
      } catch (error) {
        if (signal.aborted) return;
        if (needsRelist(error)) this.version = undefined;
        pauseMs = this.pauseAfter(error);
      }
      if (pauseMs === 0) continue;
      this.live = false;
      await sleep(clock, pauseMs);
    }
  }

  /** Logs a failure, and returns how long to wait before the next request. */
  private pauseAfter(error: unknown): number {
    const retryAfterMs = error instanceof ApiError ? Math.min(error.retryAfterMs, MAX_RETRY_AFTER_MS) : 0;
    const pauseMs = Math.max(this.backoff.next(), retryAfterMs);
    this.runtime.log.limited(
      'WARNING',
      'API server',
      () => `watching ${this.path}: ${messageOf(error)}; trying again in ${(pauseMs / 1000).toFixed(1)}s`,
    );
    return pauseMs;
  }

  private async list(signal: AbortSignal): Promise<void> {
    const beforeRetry = async (error: unknown, failures: number): Promise<void> => {
      if (!isOverload(error) || failures >= MAX_PAGE_FAILURES) throw error;
      await sleep(this.runtime.clock, this.pauseAfter(error));
    };
    const mayBeStale = !this.hasReadCache && this.sink.isEmpty();
    // The cache's one large reply may outlast the server's time limit, so pages are used once it has failed.
    this.hasReadCache = true;
    try {
      const options = { signal, mayBeStale, beforeRetry, schema: this.sink.schema };
      this.version = await this.sink.replace(readList(this.api, this.path, options));
    } catch (error) {
      if (mayBeStale && error instanceof ApiError && error.status === TOO_MANY_REQUESTS) this.hasReadCache = false;
      throw error;
    }
    this.live = true;
    this.confirmedAt = this.runtime.clock.now();
  }

  private async watch(signal: AbortSignal): Promise<void> {
    const { clock } = this.runtime;
    const seconds = Math.round(jitter(WATCH_SECONDS, 0.2));
    const parameters = `watch=true&allowWatchBookmarks=true&timeoutSeconds=${seconds}&resourceVersion=${encodeURIComponent(this.version ?? '')}`;
    const body = await this.api.open(`${this.path}?${parameters}`, seconds * 1000 + WATCH_GRACE_MS, signal);
    const openedAt = clock.now();
    this.live = true;
    this.confirmedAt = openedAt;
    const reader = new LineReader();
    try {
      for await (const chunk of body) {
        const lines = reader.push(chunk);
        if (reader.rest.length > MAX_BODY_BYTES) throw new SyntaxError('a watch event is too large');
        for (const line of lines) {
          if (line.trim() !== '') this.apply(JSON.parse(line));
          await pauseIfDue();
        }
        this.confirmedAt = clock.now();
      }
    } finally {
      // However a long watch ends, the trouble before it is over.
      if (clock.now() - openedAt >= MAX_BACKOFF_MS) this.backoff.reset();
    }
  }

  private apply(event: unknown): void {
    if (!isFields(event)) throw new SyntaxError('a watch event is not an object');
    const object = isFields(event.object) ? event.object : {};
    if (event.type === 'ERROR') throw new ApiError(Number(object.code), String(object.message ?? object.reason));
    if (event.type === 'ADDED' || event.type === 'MODIFIED' || event.type === 'DELETED') {
      this.sink.update(event.object, event.type === 'DELETED');
    }
    const version = isFields(object.metadata) ? object.metadata.resourceVersion : undefined;
    if (typeof version === 'string' && version !== '') this.version = version;
  }
}
