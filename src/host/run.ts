import { codeOf, OperatorError } from '../base/errors.js';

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

export const runCommand: Run = async (program, args, input) => {
  const { execa } = await import('execa');
  const result = await execa(program, args, {
    ...(input === undefined ? { stdin: 'ignore' } : { input }),
    reject: false,
    timeout: TIMEOUT_MS,
    killSignal: 'SIGKILL',
    // The program gets a session of its own, so that Ctrl-C cannot end a change half way.
    detached: true,
    env: { LC_ALL: 'C' },
  });
  if (!result.failed) return result.stdout;
  if (codeOf(result.cause) === 'ENOENT') {
    throw new CommandFailed(`the program ${program} is missing: install ${PACKAGES[program] ?? 'iptables'}`, true);
  }
  const [reason] = (result.stderr || result.shortMessage || 'it failed').split('\n');
  const advice = /not permitted|permission denied/i.test(reason) ? ' (this needs root or CAP_NET_ADMIN)' : '';
  const message = `${[program, ...args].join(' ')}: ${reason}${advice}`;
  const isRefusal = result.exitCode !== undefined || CRASHES.includes(result.signal ?? '');
  throw isRefusal ? new CommandFailed(message) : new OperatorError(message);
};
