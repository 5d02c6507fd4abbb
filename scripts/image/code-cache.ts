// Makes the cache that src/cli/cached.ts reads, by starting an agent on loopback. NODE_OPTIONS must be the image's.
import { execFileSync, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { ROOT } from '../setup.mjs';

const COREFILE = `.:53 {
  errors
  health
  ready
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    pods insecure
    fallthrough in-addr.arpa ip6.arpa
  }
  prometheus :9153
  forward . /etc/resolv.conf
  cache 30
  loop
  reload
  loadbalance
}`;

/** @param cached The path of a build's cached.cjs. */
export async function makeCodeCache(cached: string, node = process.execPath): Promise<void> {
  const directory = mkdtempSync(join(tmpdir(), 'neardns-'));
  const file = (name: string, text: string): string => {
    writeFileSync(join(directory, name), text);
    return join(directory, name);
  };
  const agent = [
    ...[join(ROOT, 'scripts/image/record-code.cjs'), cached, 'agent', '--state-dir', directory],
    ...['--config', file('localdnsconfig.json', '{"mode": "Required"}')],
    ...['--cluster-corefile', file('Corefile', COREFILE)],
  ];
  // A dry run writes the rules, and sends nothing to these addresses.
  execFileSync(node, [...agent, '--dry-run', '--upstream', '192.0.2.53', '--cluster-dns', '192.0.2.10']);

  const host = `127.${randomInt(128, 256)}.${randomInt(256)}.1`;
  const [listen, http, nobody] = [1053, 1054, 1055].map((port) => `${host}:${port}`);
  const flags = ['--no-host-setup', '--node-listen', 'none', '--cluster-listen', listen, '--metrics-listen', http];
  const server = spawn(node, [...agent, ...flags, '--upstream', nobody, '--cluster-dns', nobody], {
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: 120_000,
  });
  const ended = once(server, 'exit');
  for await (const line of createInterface(server.stdout)) {
    if (!line.includes('serving DNS on')) continue;
    const client = new Resolver({ tries: 1 });
    client.setServers([listen]);
    await Promise.allSettled(['health-check.localdns.local', 'www.example'].map((name) => client.resolve4(name)));
    server.kill('SIGINT');
  }
  rmSync(directory, { recursive: true });
  if ((await ended)[0] !== 0) throw new Error('the agent that was to fill the code cache has failed');
}
