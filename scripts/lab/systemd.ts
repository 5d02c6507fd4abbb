// A node whose first process is a real systemd, with journald, D-Bus and systemd-resolved.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../setup.mjs';
import { NODE_24 } from '../tools.js';
import { startNode } from './isolation.js';
import { Host, type Lab, until } from './lab.js';
import type { Namespace } from './netns.js';

const ETC = {
  passwd: 'root:x:0:0::/:/bin/sh\nmessagebus:x:100:100::/:/bin/false\n',
  group: 'root:x:0:\nmessagebus:x:100:\n',
  hosts: '127.0.0.1 localhost\n',
  'machine-id': `${'1'.repeat(32)}\n`,
  'nsswitch.conf': 'passwd: files\ngroup: files\nhosts: files dns\n',
  'systemd/system.conf': '[Manager]\nDefaultEnvironment=OPENSSL_CONF=/dev/null\n',
  'systemd/resolved.conf': '[Resolve]\nFallbackDNS=\nLLMNR=no\nMulticastDNS=no\n',
};

/** Makes the /etc of a node with these further files. The directory outlasts the node's boots. */
export function makeEtc(lab: Lab, files: Record<string, string>): string {
  const etc = join(lab.directory(), 'etc');
  for (const [name, text] of Object.entries({ ...ETC, ...files })) lab.file(join(etc, name), text);
  for (const name of ['ld.so.cache', 'protocols', 'os-release'])
    cpSync(join('/etc', name), join(etc, name), { dereference: true });
  return etc;
}

/** Boots in that network, with today's build as `neardns` and the project in /opt/neardns. */
export async function bootSystemd(network: Namespace, etc: string) {
  const { init, node: inside } = await startNode(network, 'systemd-init.sh', [join(etc, '..'), ROOT, NODE_24]);
  const environment = ['env', '-i', 'PATH=/usr/local/bin:/usr/sbin:/usr/bin', 'OPENSSL_CONF=/dev/null'];
  const node = new Host(network.lab, [...inside.prefix, ...environment]);
  await until('the boot to end', async () =>
    /running|degraded/.test((await node.attempt(['systemctl', 'is-system-running', '--wait'])).stdout),
  );
  async function powerOff(): Promise<void> {
    await node.attempt(['systemctl', 'poweroff']);
    await init.exited;
  }
  return { node, powerOff };
}
