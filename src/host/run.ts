import { spawn } from 'node:child_process';
import { codeOf, messageOf, OperatorError } from '../base/errors.js';

/** Runs a program without a shell, and returns what it printed. Throws an OperatorError. */
export type Run = (program: string, args: readonly string[], input?: string) => Promise<string>;

/** The program has refused, or is not installed. A program that was cut short has said nothing about the host. */
export class CommandFailed extends OperatorError {
  constructor(
    message: string,
    readonly notInstalled = false,
  ) {
    super(message);
  }
}

/** Suits a `catch` that draws a conclusion from a refusal. */
export function rethrowUnlessRefused(error: unknown): void {
  if (!(error instanceof CommandFailed)) throw error;
}

const TIMEOUT_MS = 10_000;
/** An older nft may crash on what it does not know, and does so every time. */
const CRASHES = ['SIGSEGV', 'SIGABRT'];
const PACKAGES: Record<string, string> = {
  ip: 'iproute2',
  nft: 'nftables',
  conntrack: 'conntrack',
  resolvectl: 'systemd-resolved',
  'systemd-notify': 'systemd',
};

interface Ending {
  readonly status: number | null;
  readonly signal: string | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Loading execa for this took a tenth of the time to the first answer. */
function runToEnd(program: string, args: readonly string[], input: string | undefined): Promise<Ending> {
  return new Promise((resolve, reject) => {
    const output = { stdout: '', stderr: '' };
    const child = spawn(program, args, {
      stdio: [input === undefined ? 'ignore' : 'pipe'],
      timeout: TIMEOUT_MS,
      killSignal: 'SIGKILL',
      // The program gets a session of its own, so that Ctrl-C cannot end a change half way.
      detached: true,
      env: { ...process.env, LC_ALL: 'C' },
    });
    child.on('error', reject).on('close', (status, signal) => resolve({ status, signal, ...output }));
    // A program that stops reading says why in its own output.
    child.stdin?.on('error', () => undefined).end(input);
    for (const stream of ['stdout', 'stderr'] as const)
      child[stream]?.setEncoding('utf8').on('data', (text) => {
        output[stream] += text;
      });
  });
}

export const runCommand: Run = async (program, args, input) => {
  const describe = (reason: string): string => {
    const advice = /not permitted|permission denied/i.test(reason) ? ' (this needs root or CAP_NET_ADMIN)' : '';
    return `${[program, ...args].join(' ')}: ${reason}${advice}`;
  };
  const { status, signal, stdout, stderr } = await runToEnd(program, args, input).catch((error) => {
    if (codeOf(error) !== 'ENOENT') throw new OperatorError(describe(messageOf(error)));
    throw new CommandFailed(`the program ${program} is missing: install ${PACKAGES[program] ?? 'iptables'}`, true);
  });
  if (status === 0) return stdout.trimEnd();
  const message = describe(
    stderr.split('\n')[0] || (signal ? `it was ended by ${signal}` : `it ended with status ${status}`),
  );
  throw signal === null || CRASHES.includes(signal) ? new CommandFailed(message) : new OperatorError(message);
};
