import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findDependents } from '../../src/host/teardown/dependents.js';

const OURS = ['169.254.10.10', '169.254.10.11', 'fd00:169:254::11'];
const uid = (digit) => `${digit.repeat(8)}-1111-2222-3333-444444444444`;
const inPod = (id) => `0::/kubepods/burstable/pod${id}/0123abcd\n`;

/** Lays out /proc and kubelet's logs. Each process is its cgroup file and its resolv.conf, or a function that makes that. */
function nodeWith(processes, pods = {}) {
  const root = mkdtempSync(join(tmpdir(), 'neardns-node-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [pid, [cgroup, resolvConf]] of Object.entries(processes)) {
    const path = join(root, 'proc', pid, 'root/etc/resolv.conf');
    mkdirSync(join(path, '..'), { recursive: true });
    writeFileSync(join(root, 'proc', pid, 'cgroup'), cgroup);
    if (typeof resolvConf === 'function') resolvConf(path);
    else if (resolvConf) writeFileSync(path, resolvConf);
  }
  for (const [name, id] of Object.entries(pods)) mkdirSync(join(root, 'logs', `${name}_${id}`), { recursive: true });
  return { proc: join(root, 'proc'), podLogs: join(root, 'logs') };
}

test('each pod that names our address is listed once, under either cgroup driver, and no other', () => {
  const systemd = `0::/../../kubepods-besteffort-pod${uid('b').replaceAll('-', '_')}.slice/cri-containerd-01.scope\n`;
  const node = nodeWith(
    {
      1: ['0::/init.scope\n', 'nameserver 192.0.2.53\n'],
      10: [inPod(uid('a')), 'nameserver 169.254.10.11\n'],
      11: [inPod(uid('a')), 'nameserver 169.254.10.11\n'],
      20: [systemd, 'nameserver 10.96.0.10\nnameserver FD00:169:254:0::11\n'],
      30: [inPod('c'.repeat(32)), 'nameserver 169.254.10.10\n'],
      40: [inPod(uid('d')), '# nameserver 169.254.10.11\nnameserver 169.254.10.111\n'],
      50: [inPod(uid('e'))],
      60: [inPod(uid('f')), 'nameserver 169.254.10.10\n'],
      self: [inPod(uid('f')), 'nameserver 169.254.10.10\n'],
    },
    { shop_cart: uid('a'), 'shop_db-0': uid('b'), 'kube-system_etcd-node.example': 'c'.repeat(32) },
  );
  expect(findDependents(OURS, node).map(({ name }) => name)).toEqual([
    'kube-system/etcd-node.example',
    'shop/cart',
    'shop/db-0',
  ]);
});

test('the node counts too, a pod without logs is given by its UID, and an unreadable file is not taken as safe', () => {
  const node = nodeWith({
    1: ['0::/init.scope\n', 'nameserver 169.254.10.10\n'],
    10: [inPod(uid('a')), (path) => symlinkSync('resolv.conf', path)],
    20: [inPod(uid('b')), (path) => mkdirSync(path)],
  });
  expect(findDependents(OURS, node)).toEqual([
    { name: 'the node itself', unreadable: false },
    { name: `the pod with the UID ${uid('a')}`, unreadable: true },
  ]);
  expect(findDependents([], node)).toEqual([]);
});
