import { closeSync, existsSync, ftruncateSync, openSync, readFileSync, realpathSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import { DNS_PORT, type Endpoint, isLoopback } from '../base/address.js';
import { messageOf, OperatorError } from '../base/errors.js';
import { parseResolvConf, RESOLVED_RESOLV_CONF } from '../config/resolv-conf.js';
import { isResolvedStub } from '../destinations/server-discovery.js';
import { readLinks } from './link.js';
import type { Run } from './run.js';
import { parseInstalledRules, sameListener } from './table/installed-rules.js';
import { listTable } from './table/table.js';

// Points the node's own lookups at the node listener, and back. The node's real servers always stay where they are
// listed, because the agent and its fallback read them there.

interface NodeDns {
  readonly resolvConf: string;
  readonly link: string;
  readonly listeners: readonly Endpoint[];
}

const MARK = '# neardns.service adds the next line, and removes it when it stops.';
const OUR_LINES = new RegExp(`^${MARK}\\n(nameserver \\S+\\n)?`, 'gm');

/** Latin-1 keeps every byte as it is. */
function read(path: string): string {
  try {
    return existsSync(path) ? readFileSync(path, 'latin1') : '';
  } catch (error) {
    throw new OperatorError(`cannot read ${path}: ${messageOf(error)}`);
  }
}

/**
 * Writing in place keeps the file's links, mounts and security label. The text goes in one write, padded to the old
 * length, so that no reader finds the file empty or cut off.
 */
function rewrite(path: string, before: string, after: string): void {
  if (after === before) return;
  try {
    const file = openSync(path, 'r+');
    writeSync(file, after.padEnd(before.length, '\n'), 0, 'latin1');
    ftruncateSync(file, after.length);
    closeSync(file);
  } catch (error) {
    throw new OperatorError(`cannot write ${path}: ${messageOf(error)}`);
  }
}

const usesResolved = (text: string): boolean => parseResolvConf(text).nameservers.some(isResolvedStub);

/** Only an address that the kernel can pass on is safe to point at. */
async function protectedAddress(run: Run, listeners: readonly Endpoint[]): Promise<string> {
  const usable = listeners.filter(({ port }) => port === DNS_PORT);
  if (usable.length === 0) throw new OperatorError('there is no node listener on port 53: check --node-listen');
  const rules = parseInstalledRules((await listTable(run))?.rules ?? '');
  const found = usable.find((listener) =>
    rules.some((rule) => sameListener(rule, { listener }) && rule.fallbacks.length > 0),
  );
  if (!found) throw new OperatorError(`${usable[0].address} has no fallback. "neardns status" says why`);
  return found.address;
}

/** A setting on our own link needs no restart of systemd-resolved, and goes with the link or the next boot. */
async function pointResolved(run: Run, link: string, address: string): Promise<void> {
  if (/: (yes|opportunistic)$/m.test(await run('resolvectl', ['dnsovertls'])))
    throw new OperatorError('systemd-resolved uses DNS over TLS, and the fallback would send its queries in clear');
  if (!(await readLinks(run)).some(({ name, addresses }) => name === link && addresses.includes(address)))
    throw new OperatorError(`${address} is not on the link ${link}: check --interface`);
  // A link that is no default route stays out of the list of servers that the agent and kubelet read.
  await run('resolvectl', ['default-route', link, 'no']);
  await run('resolvectl', ['dns', link, address]);
  await run('resolvectl', ['domain', link, '~.']);
}

function pointResolvConf(path: string, text: string, address: string): void {
  if (existsSync(path) && dirname(realpathSync(path)) === dirname(RESOLVED_RESOLV_CONF))
    throw new OperatorError(
      `systemd-resolved writes ${path}, but programs bypass its stub. Link that file to /run/systemd/resolve/stub-resolv.conf`,
    );
  const theirs = text.replace(OUR_LINES, '');
  const { nameservers } = parseResolvConf(theirs);
  const local = nameservers.find((server) => isLoopback(server.address));
  if (local)
    throw new OperatorError(
      `${path} names a resolver on this node, ${local.address}, which may read that file too and make a loop. Have that resolver forward to ${address}`,
    );
  if (nameservers.every((server) => server.address === address))
    throw new OperatorError(`${path} names no other nameserver. Add the node's real ones`);
  rewrite(path, text, nameservers[0].address === address ? theirs : `${MARK}\nnameserver ${address}\n${theirs}`);
}

/** Returns a sentence that says what was changed. */
export async function pointNodeAtAgent(run: Run, { resolvConf, link, listeners }: NodeDns): Promise<string> {
  const address = await protectedAddress(run, listeners);
  const text = read(resolvConf);
  if (usesResolved(text)) {
    await pointResolved(run, link, address);
    return `systemd-resolved now asks ${address}.`;
  }
  pointResolvConf(resolvConf, text, address);
  return `${resolvConf} now names ${address} first.`;
}

export async function pointNodeBack(run: Run, { resolvConf, link }: NodeDns): Promise<void> {
  const text = read(resolvConf);
  rewrite(resolvConf, text, text.replace(OUR_LINES, ''));
  if (usesResolved(text) && (await readLinks(run)).some(({ name }) => name === link))
    await run('resolvectl', ['revert', link]);
}
