// Owns what a test or benchmark starts, and removes all of it again.
import { spawn, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { BIN } from '../setup.mjs';
import '../tools.mjs';

export { sleep };

const MAX_OUTPUT_LENGTH = 4_000_000;
const open = new Set();

process.on('exit', () => {
  for (const lab of open) lab.close();
});
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));

/** Polls until the check returns something true, and returns that. A check that throws is tried again. */
export async function until(what, check, timeoutMs = 20_000, pauseMs = 50) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    let last;
    try {
      last = await check();
      if (last) return last;
    } catch (error) {
      last = error.message;
    }
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${what}; last result: ${last}`);
    await sleep(pauseMs);
  }
}

/** A program that this lab started. */
export class Process {
  stdout = '';
  stderr = '';

  constructor(command, { env, input, cwd } = {}) {
    // No peer may find a real cluster or a proxy through the environment.
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^(NEARDNS_|KUBE|NODE_LOCAL_|(https?|all)_proxy$)/i.test(name),
    );
    this.child = spawn(command[0], command.slice(1), { cwd, env: { ...Object.fromEntries(inherited), ...env } });
    this.pid = this.child.pid;
    for (const stream of ['stdout', 'stderr']) {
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

  signal(name) {
    this.child.kill(name);
  }

  stop(signal = 'SIGTERM') {
    this.signal(signal);
    return this.exited;
  }

  async waitFor(pattern, timeoutMs) {
    const found = () => this.output.match(pattern);
    await until(pattern, () => found() || !this.running, timeoutMs, 10).catch(() => {});
    if (!found() && !this.running) await this.exited;
    if (!found()) throw new Error(`the output never matched ${pattern}:\n${this.output.slice(-4000)}`);
    return this;
  }
}

/** Somewhere to run programs: this machine's loopback, or a network namespace. */
export class Place {
  constructor(lab, prefix = []) {
    this.lab = lab;
    this.prefix = prefix;
  }

  start(command, options = {}) {
    const pinning = options.cpu === undefined ? [] : ['taskset', '-c', String(options.cpu)];
    const started = new Process([...this.prefix, ...pinning, ...command.map(String)], options);
    this.lab.defer(() => started.signal('SIGKILL'));
    return started;
  }

  /** Returns the status and output, whatever they are. */
  async attempt(command, options) {
    const started = this.start(command, options);
    const status = await started.exited;
    return { status, stdout: started.stdout, stderr: started.stderr, output: started.output };
  }

  async run(command, options) {
    const { status, stdout, output } = await this.attempt(command, options);
    if (status !== 0)
      throw new Error(`${command.join(' ').slice(0, 300)} ended with ${status}:\n${output.slice(-3000)}`);
    return stdout.trim();
  }

  /** Calls a function of one of the lab's modules here. Arguments and result are JSON. */
  async call(module, name, ...args) {
    const runner = fileURLToPath(new URL('call.mjs', import.meta.url));
    return JSON.parse(await this.run([process.execPath, runner, module, name], { input: JSON.stringify(args) }));
  }

  neardns(args, options) {
    return this.attempt([process.execPath, BIN, ...args], options);
  }

  /** Starts an agent or resolver with a state directory of its own, unless one is given. */
  launch(args, { stateDir = this.lab.directory(), node = process.execPath, ...options } = {}) {
    const server = this.start([node, BIN, ...args], {
      ...options,
      env: { NEARDNS_STATE_DIR: stateDir, ...options.env },
    });
    server.stateDir = stateDir;
    server.ask = (...command) => this.neardns([...command, '--state-dir', stateDir]);
    server.status = async () => JSON.parse((await server.ask('status', '--json')).stdout);
    return server;
  }

  serve(args, options) {
    return this.launch(args, options).waitFor(/serving DNS on|nothing is served/);
  }
}

export class Lab extends Place {
  #cleanups = [];
  #count = 0;

  constructor() {
    super(undefined);
    this.lab = this;
    this.root = mkdtempSync(join(tmpdir(), 'neardns-'));
    this.defer(() => rmSync(this.root, { recursive: true, force: true, maxRetries: 5 }));
    open.add(this);
  }

  /** Clean-ups run last first, and must be synchronous, so that they also run when the process exits. */
  defer(cleanup) {
    this.#cleanups.push(cleanup);
  }

  directory() {
    const path = join(this.root, `d${this.#count++}`);
    mkdirSync(path);
    return path;
  }

  /** Writes a file, atomically, and returns its path. An object is written as JSON. */
  file(name, content) {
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
  compile(source, compiler = 'cc', flags = []) {
    this.compiled ??= new Map();
    const output = join(this.root, `${source}-${compiler}`);
    if (!this.compiled.has(output)) {
      this.compiled.set(
        output,
        spawnSync(compiler, ['-O2', ...flags, '-o', output, fileURLToPath(new URL(source, import.meta.url))], {
          encoding: 'utf8',
        }),
      );
    }
    const { status, stderr } = this.compiled.get(output);
    if (status !== 0) throw new Error(`cannot compile ${source}: ${stderr}`);
    return output;
  }

  close() {
    open.delete(this);
    for (const cleanup of this.#cleanups.splice(0).reverse()) {
      try {
        cleanup();
      } catch (error) {
        console.error(`clean-up failed: ${error.message}`);
      }
    }
  }
}
