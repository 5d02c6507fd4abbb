import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { ADDRESS } from '../../scripts/lab/netns.js';
import { repoPath } from '../support/fixtures.js';
import { testLab } from '../support/servers.js';
import { bootNode, eventually, nodeEtc } from '../support/systemd-node.js';

const RESOLV_CONF = `# Written by DHCP\nsearch corp.example\nnameserver ${ADDRESS.outside}\noptions edns0`;
const DAEMON_SET = ['agent', '--cluster-dns', ADDRESS.clusterDns];

const dropping = (match) => `table inet fault { chain output { type filter hook output priority 0; ${match} drop; }; }`;

test.concurrent.for([
  ['systemd-resolved', undefined],
  ['a plain resolv.conf', RESOLV_CONF],
])('with %s, the node resolves through boot, kill, hang, restart and removal', async ([, resolvConf], context) => {
  const { expect } = context;
  const lab = testLab(context.onTestFinished);
  const etc = nodeEtc(lab, resolvConf);
  const expectFileAsItWas = () => resolvConf && expect(readFileSync(join(etc, 'resolv.conf'), 'utf8')).toBe(resolvConf);

  const first = await bootNode(lab, etc);
  await first.install();
  expect(await first.follow('systemctl enable')).toContain('agent, ready');
  await first.pointed(true);
  await first.systemctl('enable', 'kubelet');
  await first.powerOff();
  expectFileAsItWas();

  // The stand-in for kubelet fails unless the agent's start is over.
  const machine = await bootNode(lab, etc);
  const { net, sh, systemctl, property, expectResolving, pointed, restartedAfter, journal, logged } = machine;
  expect(await systemctl('is-active', 'kubelet')).toBe('active');
  expect(await journal()).toMatch(/now asks 169.254.10.10|now names 169.254.10.10 first/);
  await pointed(true);
  await expectResolving();
  const status = JSON.parse(await sh('neardns status --json'));
  expect(status.io.path).toBe('batched');
  expect(status.host.listeners.map(({ fallback }) => fallback)).toEqual([
    `${ADDRESS.outside}:53`,
    `${ADDRESS.kubeDns}:53`,
  ]);
  expect(status.cache.maxBytes).toBe(Math.floor(((192 - 88) * 2 ** 20) / 3));
  expect(await sh(`cat /proc/${status.pid}/status`)).toMatch(/^Uid:\t[1-9].*^CapEff:\t0+1400$.*^Seccomp:\t2$/ms);
  const [, imageOptions] = /^ARG IMAGE_NODE_OPTIONS="(.*)"/m.exec(readFileSync(repoPath('Dockerfile'), 'utf8'));
  expect(await property('Environment')).toContain(imageOptions);

  await restartedAfter(async () => {
    await machine.signalAgent('SIGKILL');
    await logged('The node asks its own nameservers');
    await expectResolving();
  });
  await pointed(true);

  await restartedAfter(() => systemctl('restart', 'neardns'));
  await systemctl('try-restart', 'systemd-resolved');
  await pointed(true);
  await expectResolving();

  await machine.signalAgent('SIGSTOP');
  await eventually(
    'the lease to run out',
    async () => !(await sh('nft list set inet neardns lease4')).includes('elements'),
  );
  await expectResolving();
  await machine.signalAgent('SIGCONT');
  await pointed(true);
  expect(await property('SubState')).toBe('running');
  expect(await journal()).not.toMatch(/loop(?!ing":false)|cannot/);

  await machine.follow('systemctl disable');
  await pointed(false);
  await expectResolving();
  expectFileAsItWas();
  await sh('neardns teardown');
  expect(await machine.lookUp('last.any.example')).toBe('192.0.2.77');
  expect(await net.node.run(['ip', 'address'])).not.toContain('169.254');
});

test.concurrent('the watchdog follows the serving, and not the upstreams', async ({ expect, onTestFinished }) => {
  const lab = testLab(onTestFinished);
  const etc = nodeEtc(lab, RESOLV_CONF);
  const machine = await bootNode(lab, etc);
  const { net, configPath, systemctl, property, restartedAfter, logged } = machine;
  await machine.install();
  lab.file(join(etc, 'systemd/system/neardns.service.d/quick.conf'), '[Service]\nWatchdogSec=10\nRestartSec=0\n');
  await machine.follow('systemctl enable');
  async function expectFed() {
    const times = new Set();
    await eventually('the watchdog', async () => times.add(await property('WatchdogTimestampMonotonic')).size > 2);
    expect(await property('NRestarts')).toBe('0');
  }

  await net.node.nft(dropping('oifname != "lo"'));
  await expectFed();
  await net.node.nft('delete table inet fault');

  // An agent that is switched off answers nothing, as it should.
  const config = readFileSync(configPath, 'utf8');
  lab.file(configPath, config.replace('Required', 'Disabled'));
  await systemctl('reload', 'neardns');
  await machine.pointed(false);
  await expectFed();
  await machine.expectResolving();
  lab.file(configPath, config);
  await machine.pointed(true);

  await restartedAfter(() => machine.signalAgent('SIGSTOP'));
  await logged('Watchdog timeout');

  // The event loop runs and the lease is renewed, but one listener's replies are lost.
  await restartedAfter(async () => {
    await net.node.nft(dropping(`ip saddr ${ADDRESS.clusterListener} udp sport 53 udp length > 20`));
    await logged(`${ADDRESS.clusterListener}:53 does not answer`);
  });
});

test.concurrent('the second of the service and the DaemonSet is refused by name', async ({
  expect,
  onTestFinished,
}) => {
  const lab = testLab(onTestFinished);
  const machine = await bootNode(lab, nodeEtc(lab, RESOLV_CONF));
  const { net, sh, systemctl, property, expectResolving, pointed, logged } = machine;
  const owners = () => sh("nft list chain inet neardns listeners | grep -oP 'comment \"\\K\\w+(?= \\S+ >)' | sort -u");
  await machine.install();

  const pod = await net.node.serve(DAEMON_SET);
  const podsRules = await owners();
  await expect(machine.follow('systemctl enable')).rejects.toThrow();
  await logged('the DaemonSet node-local-dns');
  expect([await property('SubState'), await owners()]).toEqual(['failed', podsRules]);
  await expectResolving();

  await pod.stop();
  await expectResolving();
  await systemctl('start', 'neardns');
  const servicesRules = await owners();
  for (const args of [DAEMON_SET, ['node-cache', '-localip', '169.254.20.10'], ['teardown']]) {
    const refused = net.node.launch(args);
    expect([await refused.exited, refused.stderr]).toEqual([
      1,
      expect.stringContaining('neardns.service runs on this node'),
    ]);
  }
  expect(await owners()).toBe(servicesRules);
  await pointed(true);
  await expectResolving();
});
