import { describe, expect, test } from 'vitest';
import { sleep } from '../../src/base/clock.js';
import { serial } from '../../src/base/serial.js';
import { pathName, resultOf } from '../../src/host/decide.js';
import { BlockedPods } from '../../src/host/judge/blocked-pods.js';
import { Judge } from '../../src/host/judge/judge.js';
import { findLocalPods } from '../../src/host/judge/local-pods.js';
import { SelfTest } from '../../src/host/judge/self-test.js';
import { SourceTest } from '../../src/host/judge/source-test.js';
import { Tracking } from '../../src/host/judge/tracking.js';
import { countEach } from '../../src/host/table/table.js';
import { testRuntime } from '../support/runtime.js';
import { at } from '../support/world.js';

const LISTENER = '169.254.10.11';
const PODS = ['10.244.0.2', '10.244.0.3', '10.244.0.4'];
const RULE = { listener: at(LISTENER)[0], fallbacks: ['10.96.0.53', '10.244.1.2'].flatMap(at) };

describe('blocked pods', () => {
  const markOf = (client, protocol = 'udp') => ({ client, protocol, server: LISTENER, remainingMs: 5000 });
  function watch() {
    const runtime = testRuntime();
    const pods = new BlockedPods(runtime);
    const look = async (seconds, { marks = [markOf(PODS[0])], clients = [PODS[0]], ...counts } = {}) => {
      await runtime.clock.advance(seconds * 1000);
      const longer = pods.update({ clients, silent: marks, missed: marks }, { ...countEach(() => 0), ...counts }, [
        LISTENER,
      ]);
      return longer.map(({ remainingMs }) => Math.floor(remainingMs / 1000));
    };
    return { pods, look, clock: runtime.clock };
  }

  test('the pause grows with each failed retry, up to five minutes, and an arrival ends the verdict', async () => {
    const { pods, look } = watch();
    const pauses = [];
    for (const seconds of [0, 4, 2, 10, 6, 46, 137, 301]) pauses.push(await look(seconds));
    expect(pauses).toEqual([[], [], [15], [], [45], [136], [300], [300]]);
    await look(301, { marks: [] });
    expect([pods.paths, await look(1)]).toEqual([[], []]);
  });

  test('refused replies are one strike until its pause has ended, and keep the mark in place meanwhile', async () => {
    const { pods, clock } = watch();
    const pauses = [];
    for (const ms of [0, 1050, 4000]) {
      await clock.advance(ms);
      pauses.push(pods.refuse(markOf(PODS[0]))[0].remainingMs);
    }
    expect(pauses).toEqual([5050, 4000, 15_150]);
  });

  test("a silent fallback is no verdict about the pod's path to the agent", async () => {
    const { pods, look } = watch();
    await look(0, { marks: [{ ...markOf(PODS[0]), server: '10.96.0.53' }] });
    expect(pods.paths).toEqual([]);
  });

  test('the first change to the rules brings a retry at once, and a stream of them only a few', async () => {
    const { pods, look, clock } = watch();
    const retriesAfterChange = () => {
      pods.noteChange();
      return pods.takeRetries();
    };
    await look(0);
    expect([pods.takeRetries(), retriesAfterChange()]).toMatchObject([[], [{ client: PODS[0] }]]);
    let retries = 0;
    for (let second = 0; second < 600; second++) {
      await clock.advance(1000);
      retries += retriesAfterChange().length;
    }
    expect(retries).toBeGreaterThan(5);
    expect(retries).toBeLessThan(12);
    // Another pod's wait is its own.
    await look(0, { marks: PODS.slice(0, 2).map((pod) => markOf(pod)) });
    expect(retriesAfterChange().map(({ client }) => client)).toContain(PODS[1]);
  });

  test.each([
    ['nothing answers them', {}, true],
    ['the fallback answers them', { rescued: 1 }, false],
    ['another pod reaches the agent', { clients: PODS }, false],
    ['only their TCP is blocked', { marks: [markOf(PODS[0], 'tcp')] }, false],
  ])('whether blocked pods are cut off when %s', async (_, { rescued = 0, ...seen }, expected) => {
    const { pods, look } = watch();
    await look(0, { ...seen, blocked: 50 });
    expect(pods.allCutOff).toBe(false);
    for (const turn of [1, 2]) await look(4, { ...seen, blocked: 50 + turn, rescued: rescued * turn });
    expect(pods.allCutOff).toBe(expected);
  });
});

describe('on a node where nft is slow', () => {
  const NFT_MS = 300;

  /** A pod asks all the time from behind a firewall. The rules mark it for 5 s whenever it tries the agent in vain. */
  function blockedNode() {
    const runtime = testRuntime();
    const { clock } = runtime;
    const node = { clock, hasFirewall: true, hasChanged: false, mark: undefined };
    const markFor = (ms, timeout) => ({ endsAt: clock.now() + ms, timeout });
    clock.every(50, () => {
      if (!(node.mark?.endsAt > clock.now())) node.mark = node.hasFirewall ? markFor(5050) : undefined;
    });
    const run = async (program, args) => {
      if (program === 'ip') return '[]';
      await sleep(clock, NFT_MS);
      const { endsAt = 0, timeout } = node.mark ?? {};
      const expires = Math.floor((endsAt - clock.now()) / 1000);
      const val = args.includes('clients4') ? PODS[0] : { concat: [PODS[0], 'udp', LISTENER] };
      const isListed = args.includes('silent4') ? expires >= 0 : node.mark;
      return JSON.stringify({ nftables: [{ set: { elem: isListed ? [{ elem: { val, timeout, expires } }] : [] } }] });
    };
    const table = {
      listing: { rules: '', packets: countEach(() => 0) },
      installed: [RULE],
      missing: ['nat'],
      options: {},
      recount: () => true,
      read: () => sleep(clock, NFT_MS),
      takeChange() {
        const { hasChanged } = node;
        node.hasChanged = false;
        return hasChanged;
      },
      async edit(script) {
        const ms = /silent4 .* timeout (\d+)ms/.exec(script)?.[1];
        if (!ms) return;
        await sleep(clock, NFT_MS);
        node.mark = markFor(Number(ms), Math.floor(ms / 1000));
      },
    };
    const check = serial(async () => {
      await table.read();
      if (node.mark) judge.noteCall();
      await judge.look({ answered: new Map(), neverAnswered: [] });
    });
    const judge = new Judge(table, {}, () => void check(), run, runtime);
    clock.every(4000, check);
    return node;
  }

  test('a change that ends the firewall brings the pod back soon, whenever it comes', async () => {
    const timeouts = new Set();
    const stillDiverted = [];
    for (let second = 1; second < 40; second += 0.25) {
      const node = blockedNode();
      await node.clock.advance(second * 1000);
      timeouts.add(node.mark.timeout);
      Object.assign(node, { hasFirewall: false, hasChanged: true });
      await node.clock.advance(6000);
      if (node.mark) stillDiverted.push(second);
    }
    expect([...timeouts]).toEqual([undefined, 15, 45]);
    expect(stillDiverted).toEqual([]);
  });

  test('a long mark that is read just before its end does not count as a failed retry', async () => {
    const node = blockedNode();
    await node.clock.advance(20_000);
    expect(node.mark.timeout).toBe(15);
    node.hasFirewall = false;
    // The mark outlasts the agent's own count of it, as it does when the nft that writes it starts late.
    node.mark.endsAt += 4000;
    await node.clock.advance(node.mark.endsAt - node.clock.now() + 2000);
    expect(node.mark).toBeUndefined();
  });
});

test('tracking lasts while any recent pod needs it, and while there is no socket to try', async () => {
  let refusing = [PODS[0], PODS[2]];
  const tracking = new Tracking([PODS[0]], async (pod) => refusing?.includes(pod), testRuntime());
  const podsAfter = async (next, barred = []) => {
    refusing = next;
    await tracking.retest(
      (pod) => barred.includes(pod),
      async () => PODS,
    );
    return tracking.pods;
  };
  expect(await podsAfter(undefined)).toEqual([PODS[0]]);
  expect(await podsAfter([PODS[2]])).toEqual([PODS[2]]);
  expect(await podsAfter(PODS.slice(1), [PODS[2]])).toEqual([PODS[1]]);
  expect(await podsAfter([])).toEqual([]);
});

describe('the test of the sources', () => {
  const selfTests = { answered: new Map([[pathName(RULE.listener, RULE.fallbacks[1]), true]]), neverAnswered: [] };

  /** Each round lists the self-tests that get a reply: the node's own is `1`, and the pods' are `1p`, `1q` and `1r`. */
  test.each([
    ['replies to pods come back', 'untested', ['1 1p 1q 1r'], 'kept'],
    ['one pod is barred', 'untested', ['1 1q 1r'], 'kept'],
    ['only the node gets replies', 'untested', ['1'], 'masqueraded'],
    ['one odd pod gets replies', 'untested', ['1 1r'], 'masqueraded'],
    ['nobody gets replies', 'untested', ['', ''], 'untested'],
    ['the pods fail once', 'kept', ['1'], 'kept'],
    ['the pods fail twice', 'kept', ['1', '1'], 'masqueraded'],
    ['the pods fail, and then pass', 'untested', ['1', '1 1p 1q 1r'], 'kept'],
  ])('when %s', async (_, before, rounds, expected) => {
    const runtime = testRuntime();
    let answering = [];
    const ask = async (_listener, index) => answering.includes(index);
    const sources = new SourceTest(4, { pods: [PODS[0]], result: before }, ask, runtime);
    for (const round of rounds) {
      answering = round.split(' ');
      expect(sources.wantsPods).toBe(true);
      sources.choosePods(['fd00::2', '10.244.1.2', ...PODS], [RULE]);
      await sources.runIfDue([RULE], selfTests);
      await runtime.clock.advance(5000);
    }
    expect(sources.finding).toEqual({ pods: PODS, result: expected });
  });
});

test('the self-test soon knows who has never answered, and asks again at once only a server that once did', async () => {
  const runtime = testRuntime();
  const state = { answering: ['1'], asked: [], recoveries: 0 };
  const ask = (_listener, index, timeoutMs) => {
    state.asked.push(index);
    const isUp = state.answering.includes(index);
    return new Promise((resolve) => runtime.clock.after(isUp ? 1 : timeoutMs, () => resolve(isUp)));
  };
  const selfTest = new SelfTest(ask, (hasRecovered) => (state.recoveries += Number(hasRecovered)), runtime);
  const askedAfter = async (seconds, answering) => {
    await runtime.clock.advance(seconds * 1000);
    Object.assign(state, { answering, asked: [] });
    selfTest.runIfDue([RULE]);
    await runtime.clock.advance(3500);
    return [state.asked.sort().join(''), resultOf(RULE, selfTest.results)];
  };
  selfTest.runIfDue([RULE]);
  await runtime.clock.advance(100);
  expect(selfTest.results.neverAnswered).toEqual([pathName(RULE.listener, RULE.fallbacks[0])]);
  expect(await askedAfter(4, ['1'])).toEqual(['', 'ok']);
  expect(await askedAfter(30, [])).toEqual(['01', 'broken']);
  expect(await askedAfter(1, ['1'])).toEqual(['01', 'ok']);
  expect([selfTest.results.neverAnswered, state.recoveries]).toEqual([[pathName(RULE.listener, RULE.fallbacks[0])], 2]);
});

test("the node's pods are its neighbours on veth pairs and their bridges, but not those beside a gateway", async () => {
  const neighbour = (dst, dev) => ({ dst, dev, lladdr: '02:00:00:00:00:01' });
  const outputs = {
    link: [{ ifname: 'veth1', master: 'cni0' }, { ifname: 'cali1' }, { ifname: 'eth0' }],
    neighbour: [
      neighbour(PODS[0], 'cni0'),
      neighbour(PODS[1], 'cali1'),
      { dst: PODS[2], dev: 'cni0' },
      neighbour('192.0.2.1', 'eth0'),
      neighbour('198.51.100.1', 'eth1'),
    ],
    route: [{ dst: 'default', gateway: '192.0.2.1', dev: 'eth0' }, { dev: 'cni0' }],
  };
  const run = async (_program, args) => JSON.stringify(outputs[args.find((word) => word in outputs)]);
  expect(await findLocalPods(run, 4)).toEqual(PODS.slice(0, 2));
});
