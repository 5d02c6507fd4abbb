import { readFileSync, readlinkSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pointNodeAtAgent, pointNodeBack } from '../../src/host/node-dns.js';
import { repoPath } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';

const OURS = '169.254.10.10';

function scene(text, { fallback = '192.0.2.53:53', tls = 'no', port = 53 } = {}) {
  const lab = testLab();
  const resolvConf = join(lab.root, 'resolv.conf');
  symlinkSync(lab.file('target', Buffer.from(text, 'latin1')), resolvConf);
  const changes = [];
  const run = async (program, args) => {
    if (program === 'nft') return `comment "agent ${OURS}:53 >> ${fallback}"`;
    if (program === 'ip') return JSON.stringify([{ ifname: 'nodelocaldns', addr_info: [{ local: OURS }] }]);
    if (args[0] === 'dnsovertls') return `Global: no\nLink 2 (eth0): ${tls}`;
    return changes.push(args);
  };
  const node = { resolvConf, link: 'nodelocaldns', listeners: [{ address: OURS, port }] };
  const read = () => readFileSync(readlinkSync(resolvConf), 'latin1');
  return { on: () => pointNodeAtAgent(run, node), off: () => pointNodeBack(run, node), read, changes };
}

test.each([
  'nameserver 192.0.2.53\n',
  'nameserver 192.0.2.53',
  '# caf\xe9\r\n\r\nsearch a.example\r\nnameserver\t192.0.2.53\r\n\n\n',
  `nameserver 192.0.2.53\nnameserver ${OURS}\n`,
  `nameserver ${OURS}\nnameserver 192.0.2.53\n`,
])('%j names the agent first, and then is as it was, byte for byte', async (text) => {
  const { on, off, read } = scene(text);
  await on();
  const pointed = read();
  expect(/^nameserver\s(\S+)/m.exec(pointed)[1]).toBe(OURS);
  expect(pointed.endsWith(text)).toBe(true);
  await on();
  expect(read()).toBe(pointed);
  await off();
  await off();
  expect(read()).toBe(text);
});

test.each([
  ['nameserver 127.0.0.1\nnameserver 192.0.2.53\n', {}, 'make a loop'],
  [`nameserver ${OURS}\n`, {}, 'no other nameserver'],
  ['', {}, 'no other nameserver'],
  ['nameserver 192.0.2.53\n', { fallback: 'none' }, 'has no fallback'],
  ['nameserver 192.0.2.53\n', { port: 5353 }, 'no node listener on port 53'],
  ['nameserver 127.0.0.53\n', { tls: 'opportunistic' }, 'DNS over TLS'],
])('%j with %j is left alone, for a reason', async (text, options, reason) => {
  const { on, read, changes } = scene(text, options);
  await expect(on()).rejects.toThrow(reason);
  expect([read(), changes]).toEqual([text, []]);
});

test("the service's file is the DaemonSet's, except that all of the pods' names go to cluster DNS", () => {
  const [service, daemonSet] = ['systemd', 'base/agent'].map((folder) =>
    JSON.parse(readFileSync(repoPath(`manifests/${folder}/localdnsconfig.json`), 'utf8')),
  );
  daemonSet.kubeDNSOverrides['.'].forwardDestination = 'ClusterCoreDNS';
  expect(service).toEqual(daemonSet);
});
