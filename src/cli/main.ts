#!/usr/bin/env node
import { codeOf, OperatorError, UsageError } from '../base/errors.js';
import { memoryLimit } from '../base/limits.js';
import { restrainHeap } from '../daemon/memory.js';
import { printRemark } from './output.js';

// The heap is restrained first, because even loading the program would grow it for good.
restrainHeap(memoryLimit());

/** The stock manifests of NodeLocal DNSCache and CoreDNS pass no command, only flags in Go's spelling. */
function hasGoFlag(args: readonly string[], ...names: string[]): boolean {
  const nameOf = (arg: string): string => /^--?([^=]*)/.exec(arg)?.[1] ?? '';
  return args[0]?.startsWith('-') && args.some((arg) => names.includes(nameOf(arg)));
}

async function run(args: string[]): Promise<number> {
  if (args[0] === '__complete') return (await import('./complete.js')).complete(args.slice(1));
  // kubectl completes a plugin's words by running a program of this name.
  if (process.argv[1]?.endsWith('/kubectl_complete-neardns')) return (await import('./complete.js')).complete(args);
  if (args[0] === 'node-cache') return (await import('./commands/node-cache.js')).nodeCache(args.slice(1));
  if (hasGoFlag(args, 'localip')) return (await import('./commands/node-cache.js')).nodeCache(args);
  if (hasGoFlag(args, 'conf', 'dns.port', 'plugins') || args[0] === '-version')
    return (await import('./commands/coredns.js')).coredns(args);
  return (await import('./program.js')).runProgram(args);
}

/** Exits once the output is flushed, since pipes are asynchronous. A server has already waited for its own output. */
function exit(status: number): void {
  process.exitCode = status;
  process.stderr.write('', () => {
    if (process.stdout.writableLength === 0 || process.listenerCount('uncaughtException') > 0) process.exit();
    process.stdout.write('', () => process.exit());
  });
}

process.stderr.on('error', () => undefined);
process.stdout.on('error', (error) => {
  // A command ends quietly when a reader such as `head` closes the pipe. A server adds its own listener, and goes on.
  if (codeOf(error) === 'EPIPE' && process.stdout.listenerCount('error') === 1) process.exit();
});

run(process.argv.slice(2)).then(exit, (error) => {
  const text =
    error instanceof OperatorError ? error.message : `internal error: ${error instanceof Error ? error.stack : error}`;
  printRemark(...`neardns: ${text}`.split('\n'));
  exit(error instanceof UsageError ? 2 : 1);
});
