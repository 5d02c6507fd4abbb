import type { RequestOptions } from 'node:https';
import { StringDecoder } from 'node:string_decoder';
import { createSecureContext, type SecureContext } from 'node:tls';
import type { V1Status } from '@kubernetes/client-node';
import { WebSocket } from 'ws';
import type { Clock } from '../base/clock.js';
import { KIB } from '../base/units.js';
import { type ApiClient, errorOf } from './client.js';

export interface Container {
  readonly namespace: string;
  readonly pod: string;
  readonly container: string;
}

export interface ExecOptions {
  readonly signal: AbortSignal;
  /** The command's standard input stays open for as long as the connection does. */
  readonly holdStdin?: boolean;
  /** Is given the function that writes to that input, once the connection is open. */
  onOpen?(write: (text: string) => void): void;
  /** No more is read while a promise from `onStdout` is pending. */
  onStdout(text: string): Promise<unknown> | undefined;
}

export interface Exit {
  readonly exitCode: number;
  readonly stderr: string;
}

/** Each message starts with the number of its stream. Version 4 is for API servers before 1.30. */
const PROTOCOLS = ['v5.channel.k8s.io', 'v4.channel.k8s.io'];
const [STDIN, STDOUT, STDERR, STATUS] = [0, 1, 2, 3];
const MAX_STDERR_LENGTH = 4 * KIB;

/** The runtime could not start the command, which then has no exit code. */
export class NotStarted extends Error {}

function exitCodeOf(text: string): number {
  if (text === '') throw new Error('the connection was lost');
  const { status, details, message }: V1Status = JSON.parse(text);
  if (status === 'Success') return 0;
  const code = details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message;
  if (code === undefined) throw new NotStarted(message);
  return Number(code);
}

/**
 * Runs commands in containers, as `kubectl exec` does. client-node's own `Exec` cannot be cancelled while it connects,
 * and drops the reason for a refusal.
 */
export class PodExec {
  private parsed: { certificates: string; secureContext: SecureContext } | undefined;

  constructor(
    private readonly api: ApiClient,
    private readonly clock: Clock,
  ) {}

  async run(target: Container, command: readonly string[], options: ExecOptions): Promise<Exit> {
    const { signal, holdStdin = false, onStdout } = options;
    const { namespace, pod, container } = target;
    const query = new URLSearchParams({ container, stdin: String(holdStdin), stdout: 'true', stderr: 'true' });
    for (const word of command) query.append('command', word);
    const url = `${this.api.server}/api/v1/namespaces/${namespace}/pods/${pod}/exec?${query}`;
    const request = await this.requestOptions();
    signal.throwIfAborted();
    const socket = new WebSocket(url, PROTOCOLS, { ...request, perMessageDeflate: false });
    const decoder = new StringDecoder();
    let [stderr, status] = ['', ''];
    const onMessage = (message: Buffer): Promise<unknown> | undefined => {
      const [stream, data] = [message[0], message.subarray(1)];
      if (data.length === 0) return undefined;
      if (stream === STDOUT) return onStdout(decoder.write(data));
      if (stream === STATUS) status = (status + data).slice(0, MAX_STDERR_LENGTH);
      if (stream === STDERR) stderr = (stderr + data).slice(-MAX_STDERR_LENGTH);
      return undefined;
    };
    let onAbort = (): void => undefined;
    try {
      await new Promise((resolve, reject) => {
        onAbort = () => reject(signal.reason);
        signal.addEventListener('abort', onAbort);
        socket.on('error', reject).on('close', resolve);
        socket.on('open', () =>
          options.onOpen?.((text) => socket.send(Buffer.concat([Buffer.of(STDIN), Buffer.from(text)]))),
        );
        socket.on('unexpected-response', (_, response) => errorOf(response).then(reject, reject));
        socket.on('message', (message: Buffer) => {
          try {
            const busy = onMessage(message);
            if (busy) socket.pause();
            busy?.then(() => socket.resume(), reject);
          } catch (error) {
            reject(error);
          }
        });
      });
    } finally {
      signal.removeEventListener('abort', onAbort);
      socket.terminate();
    }
    return { exitCode: exitCodeOf(status), stderr };
  }

  /** Connections share one parsing of the certificates. */
  private async requestOptions(): Promise<RequestOptions & { secureContext: SecureContext }> {
    const options = await this.api.credentials.authorize({ headers: { 'user-agent': 'neardns' } }, this.clock);
    const certificates = `${options.ca}${options.cert}`;
    if (this.parsed?.certificates !== certificates)
      this.parsed = { certificates, secureContext: createSecureContext(options) };
    return { ...options, secureContext: this.parsed.secureContext };
  }
}
