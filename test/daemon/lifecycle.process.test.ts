import { readdirSync, readFileSync, renameSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ask, freeAddress } from '../../scripts/lab/client.js';
import { sleep, until } from '../../scripts/lab/lab.js';
import { CLUSTER_FILE, HELLO } from '../support/fixtures.js';
import { always, silent } from '../support/replies.js';
import { mockUpstream, rootZone, startAgent, startResolver, testLab, through } from '../support/servers.js';

const withHost = (address) => ({
  mode: 'Required',
  kubeDNSOverrides: { '.': { forwardDestination: 'VnetDNS' }, corp: { hosts: { 'db.corp': [address] } } },
});

/** Publishes a file as kubelet does in a ConfigMap volume. */
function configMap(lab) {
  const volume = lab.directory();
  symlinkSync('..data/localdnsconfig.json', join(volume, 'localdnsconfig.json'));
  let version = 0;
  return (content) => {
    lab.file(join(volume, `..${++version}`, 'localdnsconfig.json'), content);
    symlinkSync(`..${version}`, join(volume, '..data_tmp'));
    renameSync(join(volume, '..data_tmp'), join(volume, '..data'));
    return join(volume, 'localdnsconfig.json');
  };
}

test('each ConfigMap edit applies and keeps the cache; a bad one leaves the last good one, also through a restart', async () => {
  const lab = testLab();
  const [upstream, publish] = [await mockUpstream(lab), configMap(lab)];
  const args = [...through(upstream), '--config', publish(withHost('10.0.0.1'))];
  const agent = await startAgent(lab, args);
  await agent.query('kept.example');
  for (const address of ['10.0.0.2', '10.0.0.3']) {
    publish(withHost(address));
    await until('the edit', async () => (await agent.query('db.corp')).data[0] === address);
  }
  publish('{"mode": "Required",\n"kubeDNSOverides": {}}');
  await agent.waitFor(/localdnsconfig.json:2: error: .*did you mean/);
  expect([
    (await agent.query('db.corp')).data,
    (await agent.query('kept.example')).rcode,
    upstream.asked.length,
  ]).toEqual([['10.0.0.3'], 'NOERROR', 1]);
  expect([await agent.metric('coredns_reload_failed_total'), await agent.metric('neardns_config_rejected')]).toEqual([
    1, 1,
  ]);

  await agent.stop('SIGKILL');
  const restarted = await startAgent(lab, args, { stateDir: agent.stateDir });
  await restarted.waitFor(/is refused/);
  expect([restarted.output.includes('LAST GOOD CONFIGURATION'), (await restarted.query('db.corp')).data]).toEqual([
    true,
    ['10.0.0.3'],
  ]);
  publish(withHost('10.0.0.4'));
  await until('the mended file', async () => (await restarted.metric('neardns_config_rejected')) === 0);
});

test('Preferred and Disabled serve nothing and stay up, and Required then serves', async () => {
  const lab = testLab();
  const config = lab.file('c.json', { mode: 'Preferred' });
  const agent = await startAgent(lab, [...through(await mockUpstream(lab)), '--config', config]);
  const serves = async () => (await agent.query('www.example', 'A', { timeoutMs: 200 })).rcode === 'NOERROR';
  expect([await serves(), await agent.ready()]).toEqual([false, true]);
  for (const mode of ['Required', 'Disabled', 'Required']) {
    lab.file(config, { mode });
    await until(mode, async () => (await serves()) === (mode === 'Required'));
  }
  expect(await agent.stop()).toBe(0);
});

test('a faulty file ends a first start only in Required; in Preferred it is reported', async () => {
  const lab = testLab();
  const args = (mode) => [
    ...through({ address: '127.0.0.1:1' }),
    '--config',
    lab.file('c.json', { mode, kubeDNSOverrides: { a: { protocol: 'QUIC' } } }),
  ];
  await expect(startAgent(lab, args('Required'))).rejects.toThrow(/c.json:5: error/);
  const agent = await startAgent(lab, args('Preferred'));
  await agent.waitFor(/configuration is refused/);
  expect([agent.output, await agent.metric('neardns_config_rejected'), await agent.stop()]).toEqual([
    expect.stringContaining('c.json:5: error'),
    1,
    0,
  ]);
});

test('a reload that cannot bind leaves the old configuration whole', async () => {
  const lab = testLab();
  const [upstream, dns] = [await mockUpstream(lab), await freeAddress()];
  const block = (address) =>
    `.:${address.split(':')[1]} {\nbind ${address.split(':')[0]}\ncache\nforward . ${upstream.address}\n}\n`;
  const corefile = lab.file('Corefile', block(dns));
  const agent = await lab.serve(['agent', '--no-host-setup', '--config', corefile]);
  await ask(dns, 'www.example');
  lab.file(corefile, block(dns).replace('cache', 'cache 9') + block(upstream.address));
  await agent.waitFor(/cannot listen on .*EADDRINUSE/);
  expect([(await ask(dns, 'www.example')).ttls[0] > 9, upstream.asked.length]).toEqual([true, 1]);
});

test('upstreams follow resolv.conf, without our own address', async () => {
  const lab = testLab();
  const [upstream, dns] = [await mockUpstream(lab), await freeAddress()];
  const resolvConf = lab.file('resolv.conf', `nameserver ${dns}\n`);
  const agent = await startAgent(lab, ['--resolv-conf', resolvConf, '--records', CLUSTER_FILE], { dns });
  expect([(await agent.query('www.example')).rcode, (await agent.query(HELLO.name)).data]).toEqual([
    'SERVFAIL',
    [HELLO.address],
  ]);
  writeFileSync(resolvConf, `nameserver ${dns}\nnameserver ${upstream.address} # the real one\n`);
  await until('the new upstream', async () => (await agent.query('www.example')).rcode === 'NOERROR');
});

test('a loop through another server is found, and the next upstream is used', async () => {
  const lab = testLab();
  const [good, dns] = [await mockUpstream(lab), await freeAddress()];
  const looping = await startAgent(lab, ['--config', lab.file('Corefile', `. {\nforward . ${dns}\n}`)]);
  const agent = await startAgent(lab, ['--upstream', `${looping.dns},${good.address}`, '--cluster-dns', good.address], {
    dns,
  });
  await agent.waitFor(new RegExp(`forwarding loop in zone \\.: ${looping.dns}`));
  expect((await agent.query('www.example')).data).toEqual(['192.0.2.1']);
  expect(JSON.parse((await agent.ask('doctor', '--only', 'node', '--json')).stdout).findings).toContainEqual(
    expect.objectContaining({ code: 'loop' }),
  );
});

test('a restart is warm, with ages honoured, unless the destination has changed or the file is damaged', async () => {
  const lab = testLab();
  const [upstream, other] = [
    await mockUpstream(lab, always('192.0.2.1', 600)),
    await mockUpstream(lab, always('192.0.2.2')),
  ];
  const config = ['--config', lab.file('hour.json', rootZone({}))];
  const first = await startAgent(lab, [...through(upstream), ...config]);
  const { stateDir } = first;
  await until('the saved configuration', () => readdirSync(stateDir).includes('agent-configuration.jsonl'));
  expect(readdirSync(stateDir).map((name) => statSync(join(stateDir, name)).mode & 0o777)).toEqual([0o600, 0o600]);
  await first.query('www.example');
  await first.stop();
  await sleep(1100);
  const file = join(stateDir, 'agent-cache.jsonl');
  const saved = readFileSync(file, 'utf8');
  const restartWith = async (server, content) => {
    writeFileSync(file, content);
    const agent = await startAgent(lab, [...through(server), ...config], { stateDir });
    const reply = await agent.query('www.example');
    await agent.stop('SIGKILL');
    return { ...reply, output: agent.output };
  };
  const warm = await restartWith(upstream, saved);
  expect([warm.ttls[0] < 600, upstream.asked.length]).toEqual([true, 1]);
  expect((await restartWith(other, saved)).data).toEqual(['192.0.2.2']);
  expect(await restartWith(upstream, saved.replace(',600,', ',900,'))).toMatchObject({
    ttls: [600],
    output: expect.stringContaining('checksum is wrong'),
  });
});

test("an overlapping agent starts with the running one's cache", async () => {
  const lab = testLab();
  const upstream = await mockUpstream(lab);
  const old = await startAgent(lab, through(upstream));
  await old.query('www.example');
  upstream.behave = silent;
  expect(
    (await (await startAgent(lab, through(upstream), { stateDir: old.stateDir })).query('www.example')).data,
  ).toEqual(['192.0.2.1']);
});

test('a state directory that cannot be written is a warning', async () => {
  const lab = testLab();
  const agent = await startAgent(
    lab,
    [...through(await mockUpstream(lab)), '--config', lab.file('c.json', rootZone({}))],
    { stateDir: join(lab.file('plain', ''), 'state') },
  );
  expect([(await agent.query('www.example')).rcode, await agent.stop()]).toEqual(['NOERROR', 0]);
  expect(agent.output).toMatch(/\[WARNING\] cannot save the cache/);
});

test('the resolver answers through its lameduck period, while not ready', async () => {
  const lab = testLab();
  const resolver = await startResolver(lab, [
    '--records',
    CLUSTER_FILE,
    '--upstream',
    await freeAddress(),
    '--lameduck',
    '60s',
  ]);
  resolver.signal('SIGTERM');
  await until('not ready', async () => !(await resolver.ready()));
  expect([(await resolver.query(HELLO.name)).data, await resolver.stop()]).toEqual([[HELLO.address], 0]);
});
