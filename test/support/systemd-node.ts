import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { until } from '../../scripts/lab/lab.js';
import { ADDRESS, buildNode, startNsd } from '../../scripts/lab/netns.js';
import { bootSystemd, makeEtc } from '../../scripts/lab/systemd.js';
import { RESOLVED_RESOLV_CONF } from '../../src/config/resolv-conf.js';
import { CLUSTER_FILE, HELLO, OUTSIDE_ZONE, repoPath } from './fixtures.js';

const GUIDE = readFileSync(repoPath('docs/node-service.md'), 'utf8');
const OUTSIDE = '192.0.2.77';
/** Only the agent knows this name, so it shows where the node's lookups go. */
const PINNED = { name: 'pinned.example', address: '192.0.2.99' };

/** Each look starts several programs, so the looks are spaced out. */
export const eventually = (what, check) => until(what, check, 120_000, 300);

const FILES = {
  // systemd-resolved learns the link's server from systemd-networkd, as it would after DHCP.
  'systemd/network/outside.network': `[Match]\nName=outside\n[Network]\nKeepConfiguration=yes\nDNS=${ADDRESS.outside}\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n`,
  // This stands in for systemd-networkd-wait-online, so that the network is online only once its server is known.
  'systemd/system/online.service': `[Unit]\nBefore=network-online.target\n[Service]\nType=oneshot\nExecStart=sh -c 'until grep -qs ${ADDRESS.outside} ${RESOLVED_RESOLV_CONF}; do sleep 0.1; done'\n`,
  'systemd/system/kubelet.service': `[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=systemctl is-active neardns\n[Install]\nWantedBy=multi-user.target\n`,
};

/** A node's /etc. Without a text for resolv.conf, that file leads to the stub of systemd-resolved. */
export function nodeEtc(lab, resolvConf) {
  const etc = makeEtc(lab, { ...FILES, ...(resolvConf && { 'resolv.conf': resolvConf }) });
  if (!resolvConf) symlinkSync('/run/systemd/resolve/stub-resolv.conf', join(etc, 'resolv.conf'));
  const wants = join(etc, 'systemd/system/multi-user.target.wants');
  mkdirSync(wants);
  for (const unit of resolvConf ? [] : ['systemd-networkd.service', 'systemd-resolved.service', 'online.service'])
    symlinkSync(`/lib/systemd/system/${unit}`, join(wants, unit));
  return etc;
}

/** Boots a node with this /etc in a new network, which has a pod, cluster DNS and an upstream. */
export async function bootNode(lab, etc) {
  const net = await buildNode(lab);
  await Promise.all([
    startNsd(net.outside, `${OUTSIDE_ZONE}*.any.example. 60 IN A ${OUTSIDE}\n`, [ADDRESS.outside]),
    net.cluster.serve(['resolver', '--records', CLUSTER_FILE]),
  ]);
  const { node, powerOff } = await bootSystemd(net.node, etc);
  const sh = (script) => node.run(['sh', '-ec', script]);
  const systemctl = (...args) => node.run(['systemctl', ...args]);
  const property = (name) => systemctl('show', '--value', '-p', name, 'neardns');
  // systemd sends the signal, because MainPID is 0 while the service is down, and an earlier number may be reused.
  const signalAgent = (signal) => systemctl('kill', '--kill-whom=main', `--signal=${signal}`, 'neardns');
  const lookUp = async (name) => (await node.attempt(['getent', 'ahostsv4', name])).stdout.split(' ')[0];
  const configPath = join(etc, 'neardns/localdnsconfig.json');
  let count = 0;

  /** Runs the guide's block of commands that begins with these words. */
  function follow(words) {
    const [, commands] = new RegExp(`\`\`\`sh\\n(${words}[^\`]*)`).exec(GUIDE);
    return sh(`cd /opt/neardns/manifests/systemd\n${commands}`);
  }

  async function install() {
    await follow('install -D');
    const config = JSON.parse(readFileSync(configPath, 'utf8'));
    config.vnetDNSOverrides['.'].hosts = { [PINNED.name]: PINNED.address };
    lab.file(configPath, config);
  }

  /** The names are new each time, so that no cache can answer. */
  async function expectResolving() {
    expect(await lookUp(`n${count++}.any.example`)).toBe(OUTSIDE);
    await eventually("the pod's answer", async () =>
      (await net.pod.dig(ADDRESS.clusterListener, HELLO.name)).includes(HELLO.address),
    );
  }

  /** Waits until the node's lookups do, or do not, go to the agent. */
  function pointed(isPointed) {
    return eventually(`the node to be pointed: ${isPointed}`, async () => {
      await node.attempt(['systemctl', 'kill', '--signal=SIGUSR2', 'systemd-resolved']);
      return ((await lookUp(PINNED.name)) === PINNED.address) === isPointed;
    });
  }

  /** Does something that should end the agent, and waits until systemd has started another. */
  async function restartedAfter(action) {
    const before = await property('MainPID');
    await action();
    await eventually('a new agent', async () => ![before, '0'].includes(await property('MainPID')));
    await eventually('its start', async () => (await property('SubState')) === 'running');
  }

  const journal = () => sh('journalctl -o cat -u neardns');
  const logged = (text) =>
    eventually(text, async () => {
      const log = await journal();
      if (!log.includes(text)) throw new Error(log);
      return true;
    });

  return {
    net,
    configPath,
    sh,
    systemctl,
    property,
    lookUp,
    follow,
    install,
    expectResolving,
    pointed,
    signalAgent,
    restartedAfter,
    journal,
    logged,
    powerOff,
  };
}
