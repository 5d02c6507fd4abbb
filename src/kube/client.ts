import { request as httpRequest, type IncomingMessage } from 'node:http';
import { Agent as HttpsAgent, request as httpsRequest } from 'node:https';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { Clock } from '../base/clock.js';
import { isFields } from '../base/fields.js';
import { KIB } from '../base/units.js';
import type { ApiAccess } from '../config/model.js';
import type { Metrics } from '../telemetry/metrics.js';
import { readAll } from './body.js';
import { type Credentials, loadCredentials } from './credentials.js';
import { decodeObject, MAGIC, PROTOBUF_TYPE, type Schema } from './protobuf.js';

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly retryAfterMs = 0,
  ) {
    super(`HTTP ${status}: ${message}`);
  }
}

export interface Api {
  /**
   * Streams the body of a successful GET. The stream fails if nothing arrives for `silenceMs`.
   * @param preferProtobuf A body in protobuf comes as Latin-1 text. The server may still choose JSON.
   */
  open(path: string, silenceMs: number, signal?: AbortSignal, preferProtobuf?: boolean): Promise<AsyncIterable<string>>;
}

/** Kubelet replaces a pod's token long before it expires, so reading it once a minute is soon enough. */
const CREDENTIALS_MAX_AGE_MS = 60_000;
const IDLE_CONNECTION_MS = 2000;
const MAX_ERROR_LENGTH = 300;
const STATUS: Schema = { 3: ['message', 'string'] };

function textOf(response: IncomingMessage): AsyncIterable<string> {
  const encoding = response.headers['content-type']?.startsWith(PROTOBUF_TYPE) ? 'latin1' : 'utf8';
  if (response.headers['content-encoding'] !== 'gzip') return response.setEncoding(encoding);
  // A fault in either stream reaches the reader through the last one.
  return pipeline(response, createGunzip({ chunkSize: 64 * KIB }), () => undefined).setEncoding(encoding);
}

export async function errorOf(response: IncomingMessage): Promise<ApiError> {
  const body = await readAll(textOf(response)).catch(() => '');
  let message = body;
  try {
    const status: unknown = body.startsWith(MAGIC)
      ? decodeObject(Buffer.from(body, 'latin1'), STATUS)
      : JSON.parse(body);
    if (isFields(status) && typeof status.message === 'string') message = status.message;
  } catch {
    // A proxy's error page is shown as it stands.
  }
  const retryAfter = response.headers['retry-after'] ?? '';
  const retryAfterMs = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now() || 0;
  return new ApiError(response.statusCode ?? 0, message.slice(0, MAX_ERROR_LENGTH), retryAfterMs);
}

/** Sends plain GET requests. */
export class ApiClient implements Api {
  private loadedAt: number;
  private agent: HttpsAgent | undefined;

  private constructor(
    public credentials: Credentials,
    private readonly access: ApiAccess,
    private readonly clock: Clock,
    private readonly metrics: Metrics | undefined,
  ) {
    this.loadedAt = clock.now();
  }

  static async connect(access: ApiAccess, clock: Clock, metrics?: Metrics): Promise<ApiClient> {
    return new ApiClient(await loadCredentials(access), access, clock, metrics);
  }

  get server(): string {
    return this.credentials.cluster.server.replace(/\/$/, '');
  }

  async open(
    path: string,
    silenceMs: number,
    signal?: AbortSignal,
    preferProtobuf = false,
  ): Promise<AsyncIterable<string>> {
    await this.refreshCredentials();
    const url = new URL(this.server + path);
    const accept = `${preferProtobuf ? `${PROTOBUF_TYPE}, ` : ''}application/json`;
    let code = '<error>';
    try {
      const response = await this.send(url, accept, silenceMs, signal);
      code = String(response.statusCode);
      if (response.statusCode === 401) this.credentials.onUnauthorized();
      if (response.statusCode !== 200) throw await errorOf(response);
      return textOf(response);
    } catch (error) {
      // The token or a certificate may have been replaced, so the next request reads them again.
      this.loadedAt = Number.NEGATIVE_INFINITY;
      throw error;
    } finally {
      const labels = { code, method: 'GET', host: url.host };
      const counter = this.metrics?.counter(
        'coredns_kubernetes_rest_client_requests_total',
        'Requests to the API server.',
        labels,
      );
      if (counter) counter.value++;
    }
  }

  private async refreshCredentials(): Promise<void> {
    if (this.clock.now() - this.loadedAt < CREDENTIALS_MAX_AGE_MS) return;
    this.loadedAt = this.clock.now();
    this.agent = undefined;
    // A file caught while it is being replaced leaves the old credentials in use until the next failure.
    this.credentials = await loadCredentials(this.access).catch(() => this.credentials);
  }

  private async send(url: URL, accept: string, silenceMs: number, signal?: AbortSignal): Promise<IncomingMessage> {
    const { credentials } = this;
    const headers = {
      accept,
      'accept-encoding': credentials.compresses ? 'gzip' : 'identity',
      'user-agent': 'neardns',
    };
    const options = await credentials.authorize({ headers, signal, timeout: silenceMs }, this.clock);
    // A plugin's certificate may be renewed at any time.
    if (String(options.cert) !== String(this.agent?.options.cert)) this.agent = undefined;
    // The library makes a new agent each time, which would cost every page of a list a TLS handshake. Only
    // its own agent can reach a proxy, though.
    if (options.agent instanceof HttpsAgent && !credentials.cluster.proxyUrl) {
      this.agent ??= new HttpsAgent({ ...options.agent.options, keepAlive: true, timeout: IDLE_CONNECTION_MS });
      options.agent = this.agent;
    }
    return new Promise((resolve, reject) => {
      let response: IncomingMessage | undefined;
      const request = (url.protocol === 'http:' ? httpRequest : httpsRequest)(url, options, (incoming) => {
        response = incoming;
        resolve(response);
      });
      request.on('timeout', () =>
        (response ?? request).destroy(new Error(`the API server was silent for ${Math.round(silenceMs / 1000)}s`)),
      );
      request.on('error', reject).end();
    });
  }
}
