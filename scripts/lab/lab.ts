// Owns what a test or benchmark starts, and removes all of it again.
import { type ChildProcessWithoutNullStreams, type SpawnSyncReturns, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { BIN, ROOT } from '../setup.mjs';
import '../tools.js';
import { buildRunner } from './call.js';
import { spawnGroup } from './process-group.js';

export { sleep };

const MAX_OUTPUT_LENGTH = 4_000_000;
const open = new Set<Lab>();

export type Command = readonly (string | number)[];

export interface StartOptions {
  env?: NodeJS.ProcessEnv;
  input?: string | Buffer;
  cwd?: string;
  /** The processor to pin the program to. */
  cpu?: number;
}

export interface LaunchOptions extends StartOptions {
  stateDir?: string;
  /** The Node binary to run it with. */
  node?: string;
  /** The neardns executable, if it is not today's build. */
  bin?: string;
}

/** An exit code, or the signal that ended the program. */
type ExitStatus = number | NodeJS.Signals | null;

export interface Outcome {
  status: ExitStatus;
  stdout: string;
  stderr: string;
  output: string;
}

/** A running agent or resolver. */
export interface Server extends Process {
  stateDir: string;
  /** Runs a neardns command, such as `status`, against this server. */
  ask(...command: string[]): Promise<Outcome>;
  status<Status = unknown>(): Promise<Status>;
}

type Falsy = false | 0 | '' | null | undefined;

/** The flags of an agent that leaves the host alone, and serves pods on this one address. */
export const listeningOnlyOn = (dns: string): string[] => [
  '--no-host-setup',
  '--node-listen',
  'none',
  '--cluster-listen',
  dns,
];

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

process.on('exit', () => {
  for (const lab of open) lab.close();
});
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => process.exit(130));

/**
 * Polls until the check returns something true, and returns that. A check that throws is tried again. By default a
 * pause lasts as long as the check did, up to a second, so that polling leaves CPU to what it waits for.
 */
export async function until<T>(
  what: string | RegExp,
  check: () => T | Falsy | Promise<T | Falsy>,
  timeoutMs = 60_000,
  pauseMs?: number,
): Promise<T> {
  // The wall clock jumps when a virtual machine has been paused.
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const started = performance.now();
    let last: unknown;
    try {
      const result = await check();
      if (result) return result;
      last = result;
    } catch (error) {
      last = messageOf(error);
    }
    if (performance.now() > deadline) throw new Error(`timed out waiting for ${what}; last result: ${last}`);
    await sleep(pauseMs ?? Math.min(1000, Math.max(50, performance.now() - started)));
  }
}

/** A program that this lab started, in a process group of its own. */
export class Process {
  stdout = '';
  stderr = '';
  readonly child: ChildProcessWithoutNullStreams;
  /** Kills the program and every process of its group. */
  readonly end: () => void;
  readonly exited: Promise<ExitStatus>;

  constructor(command: string[], { env, input, cwd }: StartOptions = {}) {
    // No peer may find a real cluster or a proxy through the environment. The image trusts no extra authority, and
    // reading this machine's can triple the time that Node takes to start.
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^(NEARDNS_|KUBE|NODE_LOCAL_|NODE_EXTRA_CA_CERTS$|COLUMNS$|(https?|all)_proxy$)/i.test(name),
    );
    const { leader, end } = spawnGroup(command, 'pipe', { cwd, env: { ...Object.fromEntries(inherited), ...env } });
    this.child = leader as ChildProcessWithoutNullStreams;
    this.end = end;
    for (const stream of ['stdout', 'stderr'] as const) {
      this.child[stream].setEncoding('utf8').on('data', (chunk) => {
        if (this[stream].length > 2 * MAX_OUTPUT_LENGTH) this[stream] = this[stream].slice(-MAX_OUTPUT_LENGTH);
        this[stream] += chunk;
      });
    }
    this.child.stdin.on('error', () => {}).end(input);
    this.exited = new Promise((resolve) => {
      this.child.on('error', (error) => {
        this.stderr += error.message;
      });
      this.child.on('close', (code, signal) => resolve(code ?? signal));
    });
  }

  get output() {
    return this.stdout + this.stderr;
  }

  get running() {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  /** The number of a program that has ended may be another's, so asking for it then is an error. */
  get pid(): number {
    if (this.running && this.child.pid !== undefined) return this.child.pid;
    throw new Error(`the program has ended:\n${this.output.slice(-2000)}`);
  }

  signal(name: NodeJS.Signals): void {
    // Node would send the signal for a child that it failed to start to process 0, which is this whole group.
    if (this.child.pid !== undefined) this.child.kill(name);
  }

  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<ExitStatus> {
    this.signal(signal);
    return this.exited;
  }

  async waitFor(pattern: RegExp | string, timeoutMs?: number): Promise<this> {
    const found = () => this.output.match(pattern);
    await until(pattern, () => found() || !this.running, timeoutMs, 10).catch(() => {});
    if (!found() && !this.running) await this.exited;
    if (!found()) throw new Error(`the output never matched ${pattern}:\n${this.output.slice(-4000)}`);
    return this;
  }
}

/** Somewhere to run programs: this machine's loopback, or a network namespace. */
export class Host {
  readonly lab: Lab;
  /** The words that go before a command to run it here. */
  readonly prefix: string[];

  /** Only a Lab, which is its own owner, passes no `lab`. */
  constructor(lab: Lab | undefined, prefix: string[] = []) {
    this.lab = lab ?? (this as Host as Lab);
    this.prefix = prefix;
  }

  start(command: Command, options: StartOptions = {}): Process {
    const pinning = options.cpu === undefined ? [] : ['taskset', '-c', String(options.cpu)];
    const started = new Process([...this.prefix, ...pinning, ...command.map(String)], options);
    this.lab.defer(started.end);
    return started;
  }

  /** Returns the status and output, whatever they are. */
  async attempt(command: Command, options?: StartOptions): Promise<Outcome> {
    const started = this.start(command, options);
    const status = await started.exited;
    return { status, stdout: started.stdout, stderr: started.stderr, output: started.output };
  }

  async run(command: Command, options?: StartOptions): Promise<string> {
    const { status, stdout, output } = await this.attempt(command, options);
    if (status !== 0)
      throw new Error(`${command.join(' ').slice(0, 300)} ended with ${status}:\n${output.slice(-3000)}`);
    return stdout.trim();
  }

  /** Calls a function of one of the lab's modules here. Arguments and result are JSON. */
  async call<Result = unknown>(module: string, name: string, ...args: unknown[]): Promise<Result> {
    const runner = await this.lab.runnerOf(module);
    return JSON.parse(await this.run([process.execPath, runner, name], { input: JSON.stringify(args) }));
  }

  neardns(args: Command, { node = process.execPath, bin = BIN, ...options }: LaunchOptions = {}): Promise<Outcome> {
    return this.attempt([node, bin, ...args], options);
  }

  /** Starts an agent or resolver with a state directory of its own, unless one is given. */
  launch(
    args: Command,
    { stateDir = this.lab.directory(), node = process.execPath, bin = BIN, ...options }: LaunchOptions = {},
  ): Server {
    const server = this.start([node, bin, ...args], {
      ...options,
      env: { NEARDNS_STATE_DIR: stateDir, ...options.env },
    });
    const ask = (...command: string[]) => this.neardns([...command, '--state-dir', stateDir], { bin });
    const status = async () => JSON.parse((await ask('status', '--json')).stdout);
    return Object.assign(server, { stateDir, ask, status });
  }

  serve(args: Command, options?: LaunchOptions): Promise<Server> {
    return this.launch(args, options).waitFor(/serving DNS on|nothing is served/);
  }
}

export class Lab extends Host {
  readonly root: string;
  readonly #cleanups: (() => unknown)[] = [];
  readonly #compiled = new Map<string, SpawnSyncReturns<string>>();
  readonly #runners = new Map<string, Promise<string>>();
  #count = 0;

  constructor() {
    super(undefined);
    this.root = mkdtempSync(join(tmpdir(), 'neardns-'));
    this.defer(() => rmSync(this.root, { recursive: true, force: true, maxRetries: 5 }));
    open.add(this);
  }

  /** Clean-ups run last first, and must be synchronous, so that they also run when the process exits. */
  defer(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup);
  }

  directory(): string {
    const path = join(this.root, `d${this.#count++}`);
    mkdirSync(path);
    return path;
  }

  /** Returns a directory with the package's commands, linked as npm links them. */
  linkCommands(): string {
    const directory = this.directory();
    const { bin } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
    for (const name of Object.keys(bin)) symlinkSync(BIN, join(directory, name));
    return directory;
  }

  /** Writes a file, atomically, and returns its path. An object is written as JSON. */
  file(name: string, content: string | object): string {
    const path = name.startsWith('/') ? name : join(this.root, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(
      `${path}~`,
      typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content, undefined, 1),
    );
    renameSync(`${path}~`, path);
    return path;
  }

  /** Compiles one of the lab's C programs, once. */
  compile(source: string, compiler = 'cc', flags: string[] = []): string {
    const output = join(this.root, `${source}-${compiler}`);
    const args = ['-O2', ...flags, '-o', output, fileURLToPath(new URL(source, import.meta.url))];
    const result = this.#compiled.get(output) ?? spawnSync(compiler, args, { encoding: 'utf8' });
    this.#compiled.set(output, result);
    if (result.status !== 0) throw new Error(`cannot compile ${source}: ${result.stderr}`);
    return output;
  }

  /** Returns the program that `call` runs for a module. Each program is built once. */
  runnerOf(module: string): Promise<string> {
    const runner = this.#runners.get(module) ?? buildRunner(module, this.directory());
    this.#runners.set(module, runner);
    return runner;
  }

  close(): void {
    open.delete(this);
    for (const cleanup of this.#cleanups.splice(0).reverse()) {
      try {
        cleanup();
      } catch (error) {
        console.error(`clean-up failed: ${messageOf(error)}`);
      }
    }
  }
}
