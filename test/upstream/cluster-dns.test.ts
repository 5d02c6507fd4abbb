import { describe, expect, test } from 'vitest';
import { optOf } from '../support/faults.js';
import { always, isProbe, silent, soa } from '../support/replies.js';
import { testLab } from '../support/servers.js';
import { at, World } from '../support/world.js';

const [NODE_SERVER, CLUSTER] = ['10.0.0.1', '10.96.0.10'];
const MEMBERS = [CLUSTER, '10.244.1.2', '10.244.2.2', '10.244.3.2', '10.96.0.11'];
const fails = (rcode) => () => ({ rcode });
const askedOf = (world) => world.asked.map(({ address, at: time }) => `${address} at ${time}`);
/** A member of cluster DNS that is alive, in front of a stub server that behaves like this. */
const inFrontOf = (stub) => (query) => (isProbe(query.questions[0]) ? { authorities: [soa()] } : stub(query));

describe('as the last resort', () => {
  async function worldWith(nodeServer, config, flags) {
    const world = await World.serving(config, { flags });
    world.upstreams = { [NODE_SERVER]: nodeServer, [CLUSTER]: always('192.0.2.7') };
    return world;
  }

  test.each([
    ['is silent', silent, 1400],
    ['has no open port', () => ({ close: true }), 0],
    ['refuses the node', fails('REFUSED'), 0],
    ['fails', fails('SERVFAIL'), 0],
  ])("it answers a pod when the node's server %s", async (_, nodeServer, withinMs) => {
    const world = await worldWith(nodeServer);
    const { data, tookMs } = await world.ask('www.example');
    expect([data, tookMs]).toEqual([['192.0.2.7'], withinMs]);
  });

  test('it answers at once when that server is known to be down, and the server is used again once it is back', async () => {
    const world = await worldWith(silent);
    await world.ask('one.example');
    await world.clock.advance(4000);
    expect(await world.ask('two.example')).toMatchObject({ data: ['192.0.2.7'], tookMs: 0 });
    world.upstreams[NODE_SERVER] = always('192.0.2.1');
    await world.clock.advance(2000);
    expect((await world.ask('three.example')).data).toEqual(['192.0.2.1']);
  });

  test('it answers when the node has no server', async () => {
    const world = await worldWith(silent, undefined, { upstream: undefined, resolvConf: testLab().file('empty', '') });
    expect(await world.ask('www.example')).toMatchObject({ data: ['192.0.2.7'], tookMs: 0 });
    await world.close();
  });

  test.each([
    ['a denial', { failover: ['NXDOMAIN'] }, () => ({ rcode: 'NXDOMAIN', authorities: [soa()] }), {}],
    ['a zone with servers of its own', { forwardTo: NODE_SERVER }, silent, {}],
    ["the node's listener", undefined, silent, { listener: '127.0.0.10:53' }],
    ['a slow server', {}, (query) => ({ ...always('192.0.2.1')(query), delayMs: 1300 }), {}],
  ])('it is not asked for %s', async (_, config, nodeServer, options) => {
    const world = await worldWith(nodeServer, config);
    await world.ask('www.example', 'A', options);
    expect(new Set(world.asked.map(({ address }) => address))).toEqual(new Set([NODE_SERVER]));
  });

  test("its error does not end the wait for the node's server", async () => {
    const world = await worldWith((query) => ({ ...always('192.0.2.1')(query), delayMs: 2500 }));
    world.upstreams[CLUSTER] = fails('SERVFAIL');
    expect(await world.ask('www.example')).toMatchObject({ data: ['192.0.2.1'], tookMs: 2500 });
  });
});

describe('the budget of sends', () => {
  const TO_CLUSTER = { forwardDestination: 'ClusterCoreDNS' };
  const agent = () => World.serving(TO_CLUSTER, { flags: { clusterDns: MEMBERS.flatMap(at) } });
  const resolver = () =>
    World.serving(undefined, {
      role: 'resolver',
      flags: { clusterCorefile: '/no/Corefile', kubeDns: MEMBERS.flatMap(at) },
    });

  test.each([
    ['is silent', silent],
    ...['SERVFAIL', 'REFUSED', 'FORMERR', 'NOTIMP'].map((rcode) => [`says ${rcode}`, fails(rcode)]),
  ])('a stub server that %s gets two sends from the agent, and one for each from the resolver', async (_, stub) => {
    for (const [world, sends] of [
      [await agent(), 2],
      [await resolver(), 1],
    ]) {
      world.fallback = inFrontOf(stub);
      await world.ask('db.corp.example', 'A', { edns: 1232 });
      await world.clock.advance(10_000);
      expect(world.asked.length).toBeGreaterThan(0);
      expect(world.asked.length, askedOf(world).join()).toBeLessThanOrEqual(sends);
    }
  });

  test('a member that answers nothing at all spends none of it', async () => {
    for (const world of [await agent(), await resolver()]) {
      world.fallback = silent;
      world.upstreams[MEMBERS[2]] = always('192.0.2.7');
      expect((await world.ask('db.corp.example')).data).toEqual(['192.0.2.7']);
    }
  });

  test('cluster DNS gets EDNS only if the client used it, because CoreDNS passes it on', async () => {
    for (const world of [await agent(), await resolver()]) {
      await world.ask('one.example');
      await world.ask('two.example', 'A', { edns: 1232 });
      expect(world.asked.map(({ query }) => optOf(query) !== undefined)).toEqual([false, true]);
    }
  });
});
