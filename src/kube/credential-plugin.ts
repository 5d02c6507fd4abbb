import { isatty } from 'node:tty';
import { LRUCache } from 'lru-cache';
import type { Clock } from '../base/clock.js';
import { codeOf, OperatorError } from '../base/errors.js';
import { isFields, parseJson } from '../base/fields.js';
import { quote } from '../base/text.js';
import { MIB } from '../base/units.js';

// client-node runs a plugin without its terminal and without KUBERNETES_EXEC_INFO, so this file does what client-go does.

/** A user's `exec` in a kubeconfig. */
interface PluginConfig {
  readonly apiVersion?: string;
  readonly command?: string;
  readonly args?: readonly string[] | null;
  readonly env?: readonly { name: string; value: string }[] | null;
  readonly installHint?: string;
  readonly provideClusterInfo?: boolean;
  readonly interactiveMode?: string;
}

interface PluginCredential {
  readonly token?: string;
  readonly clientCertificateData?: string;
  readonly clientKeyData?: string;
  readonly expirationTimestamp?: string;
}

/** A person may have to log in with a browser meanwhile. */
const TIMEOUT_MS = 600_000;
/** A plugin that has failed, or whose credential was refused, is not run again for each request of a burst. */
const REST_MS = 3000;

async function run(config: PluginConfig, cluster: object): Promise<PluginCredential> {
  const { apiVersion, command = '', args, env, installHint, provideClusterInfo, interactiveMode } = config;
  const fail = (fault: string): never => {
    throw new OperatorError(`the kubeconfig's credential plugin ${quote(command)} ${fault}`);
  };
  if (command === '') fail('has no command');
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive)
    fail('has interactiveMode Always, and standard input is not a terminal');
  const info = { kind: 'ExecCredential', apiVersion, spec: { ...(provideClusterInfo && { cluster }), interactive } };
  const variables = Object.fromEntries((env ?? []).map(({ name, value }) => [name, String(value ?? '')]));
  const { execa } = await import('execa');
  const result = await execa(command, (args ?? []).map(String), {
    env: { ...variables, KUBERNETES_EXEC_INFO: JSON.stringify(info) },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    reject: false,
    timeout: TIMEOUT_MS,
    maxBuffer: MIB,
  });
  if (codeOf(result.cause) === 'ENOENT') fail(`is not installed${installHint ? `. ${installHint.trim()}` : ''}`);
  if (result.failed)
    fail(result.exitCode ? `ended with status ${result.exitCode}` : `did not finish: ${result.code ?? result.signal}`);
  // The output is never shown, because it may hold a secret.
  const output = parseJson(result.stdout);
  if (!isFields(output) || !isFields(output.status)) return fail('printed no ExecCredential with a status');
  if (apiVersion && output.apiVersion !== apiVersion)
    fail(`answered with the apiVersion ${quote(String(output.apiVersion))}, and not ${quote(apiVersion)}`);
  const credential: PluginCredential = output.status;
  const { token, clientCertificateData, clientKeyData } = credential;
  if (!clientCertificateData !== !clientKeyData) fail('gave only one of a certificate and its key');
  return token || clientKeyData ? credential : fail('gave neither a token nor a certificate');
}

/** Runs a credential plugin, and keeps its credential until that expires or is refused. */
export class CredentialPlugin {
  /** Every client of one process shares a plugin's credential, so that a person is prompted once. */
  private static readonly known = new LRUCache<string, CredentialPlugin>({ max: 16 });
  private latest: Promise<PluginCredential> | undefined;
  private endedAt = Number.POSITIVE_INFINITY;
  private expiresAt = Number.POSITIVE_INFINITY;

  private constructor(
    private readonly config: PluginConfig,
    private readonly cluster: object,
  ) {}

  /** @param cluster The plugin is given this description of the cluster if it asks for one. */
  static of(config: PluginConfig, cluster: object): CredentialPlugin {
    const key = JSON.stringify([config, cluster]);
    const plugin = CredentialPlugin.known.get(key) ?? new CredentialPlugin(config, cluster);
    CredentialPlugin.known.set(key, plugin);
    return plugin;
  }

  credential(clock: Clock): Promise<PluginCredential> {
    if (this.latest && clock.wallNow() < this.expiresAt) return this.latest;
    this.endedAt = Number.POSITIVE_INFINITY;
    this.expiresAt = Number.POSITIVE_INFINITY;
    this.latest = run(this.config, this.cluster).finally(() => {
      this.endedAt = clock.wallNow();
    });
    this.latest.then(
      ({ expirationTimestamp = '' }) => {
        this.expiresAt = Date.parse(expirationTimestamp) || Number.POSITIVE_INFINITY;
      },
      () => this.onRefused(),
    );
    return this.latest;
  }

  onRefused(): void {
    this.expiresAt = Math.min(this.expiresAt, this.endedAt + REST_MS);
  }
}
