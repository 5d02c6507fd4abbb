#!/usr/bin/env node
import { memoryLimit, restrainHeap } from '../app/memory.js';
import { codeOf, OperatorError, UsageError } from '../base/errors.js';
import { printable } from '../base/text.js';

// First of all, since even loading the program would grow the heap for good.
restrainHeap(memoryLimit());

/** The stock manifests of NodeLocal DNSCache and CoreDNS pass no command, only flags in Go's spelling. */
function hasGoFlag(args: readonly string[], ...names: string[]): boolean {
  return (
    args[0]?.startsWith('-') &&
    args.some((arg) => names.includes(arg.replace(/^--?/, '').split('=')[0]) && arg.startsWith('-'))
  );
}

async function run(args: string[]): Promise<number> {
  if (args[0] === 'node-cache') return (await import('./commands/node-cache.js')).nodeCache(args.slice(1));
  if (hasGoFlag(args, 'localip')) return (await import('./commands/node-cache.js')).nodeCache(args);
  if (hasGoFlag(args, 'conf', 'dns.port', 'plugins') || args[0] === '-version')
    return (await import('./commands/coredns.js')).coredns(args);
  return (await import('./program.js')).runProgram(args);
}

/** Output to a pipe is asynchronous, so it is flushed first. A server bounds that wait itself. */
function exit(status: number): void {
  process.exitCode = status;
  process.stderr.write('', () => {
    if (process.stdout.writableLength === 0 || process.listenerCount('uncaughtException') > 0) process.exit();
    process.stdout.write('', () => process.exit());
  });
}

process.stderr.on('error', () => undefined);
process.stdout.on('error', (error) => {
  // A reader such as `head` has seen enough. A server, which has a listener of its own, goes on.
  if (codeOf(error) === 'EPIPE' && process.stdout.listenerCount('error') === 1) process.exit();
});

run(process.argv.slice(2)).then(exit, (error) => {
  const text =
    error instanceof OperatorError ? error.message : `internal error: ${error instanceof Error ? error.stack : error}`;
  process.stderr.write(`neardns: ${text.split('\n').map(printable).join('\n')}\n`);
  exit(error instanceof UsageError ? 2 : 1);
});
