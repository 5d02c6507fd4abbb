import dnsPacket from 'dns-packet';
import { describe, expect, test } from 'vitest';
import { compare } from '../../src/diagnose/compare/compare.js';
import { MAX_NAMED_QUESTIONS, readNamesFile } from '../../src/diagnose/compare/names-file.js';
import { pacer } from '../../src/diagnose/compare/pace.js';
import { Type, types } from '../../src/wire/protocol.js';
import { FakeClock } from '../support/fake-clock.js';
import { a, denying, empty, failing, replyTo, silent } from '../support/replies.js';
import { testLab } from '../support/servers.js';

const [OURS, THEIRS] = ['10.0.0.1:53', '10.0.0.2:53'];
const giving =
  (...addresses) =>
  ({ name }) => ({ answers: addresses.map((address) => a(name, address)) });

/** Each server is a function of the question and the time. It is asked only for names below `example`. */
async function compared(ours, theirs, { names = ['www.example.'], rate = 500, ...options } = {}) {
  const clock = new FakeClock();
  const startedAt = clock.now();
  const asked = [];
  async function ask({ server, name, type }) {
    const question = { name: name.slice(0, -1), type: types.name(type) };
    const behave = name.endsWith('.example.') ? { [OURS]: ours, [THEIRS]: theirs }[server] : denying;
    asked.push({ server, name, at: clock.now() - startedAt });
    const parts = behave(question, clock.now() - startedAt);
    const query = dnsPacket.decode(dnsPacket.encode({ questions: [question] }));
    return { durationMs: 1, reply: parts && replyTo(query, parts).toString('base64') };
  }
  const settings = { server: OURS, against: THEIRS, ignored: [], settleMs: 35_000, domain: 'cluster.local.' };
  const quiet = { clock, pace: pacer(rate, clock), onProgress() {}, onWait() {} };
  const found = { names: names.map((name) => ({ name, type: Type.A })) };
  let isDone = false;
  const done = compare({ ask }, found, { ...settings, ...quiet, ...options }).finally(() => {
    isDone = true;
  });
  done.catch(() => {});
  while (!isDone) await clock.advance(100);
  return { ...(await done), log: asked };
}

function inTurn(...addresses) {
  let count = 0;
  return (question) => giving(addresses[count++ % addresses.length])(question);
}
const until = (ms, before, after) => (question, now) => (now < ms ? before : after)(question);
const throughAlias = () => ({
  answers: [{ name: 'www.example', type: 'CNAME', ttl: 5, data: 'cdn.example' }, a('cdn.example', '192.0.2.1')],
});

describe('compare', () => {
  test.each([
    ['the order of addresses', giving('192.0.2.1', '192.0.2.2'), giving('192.0.2.2', '192.0.2.1')],
    ['an alias on the way', throughAlias, giving('192.0.2.1')],
    ['a CDN that never repeats itself', inTurn('192.0.2.1', '192.0.2.2'), inTurn('192.0.2.3', '192.0.2.4')],
    ['a CDN behind one cache', giving('192.0.2.1'), inTurn('192.0.2.3', '192.0.2.4')],
    ['a record that one cache holds for 20 s more', until(20_000, giving('192.0.2.9'), denying), denying],
    ['one lost reply', until(1, silent, giving('192.0.2.1')), giving('192.0.2.1')],
  ])('does not report %s', async (_, ours, theirs) => {
    expect(await compared(ours, theirs)).toMatchObject({ differences: [], complete: true });
  });

  test.each([
    ['192.0.2.9', giving('192.0.2.9'), '192.0.2.1', giving('192.0.2.1')],
    ['192.0.2.1', giving('192.0.2.1'), '192.0.2.1, 192.0.2.2', giving('192.0.2.1', '192.0.2.2')],
    ['NXDOMAIN', denying, '192.0.2.1', giving('192.0.2.1')],
    ['NXDOMAIN', denying, expect.stringMatching(/^192/), inTurn('192.0.2.3', '192.0.2.4')],
    ['no such record', empty, 'NXDOMAIN', denying],
    ['SERVFAIL', failing('SERVFAIL'), 'NXDOMAIN', denying],
    ['no reply', silent, '192.0.2.1', giving('192.0.2.1')],
    ['192.0.2.1', giving('192.0.2.1'), 'REFUSED', failing('REFUSED')],
  ])('reports %s where today there is something else', async (answer, ours, expected, theirs) => {
    expect((await compared(ours, theirs)).differences).toMatchObject([
      { questions: [{ name: 'www.example.', type: 'A', expected, answers: [{ address: OURS, answer }] }] },
    ]);
  });

  test('is not complete if both sides fail every question', async () => {
    expect(await compared(failing('SERVFAIL'), failing('REFUSED'))).toMatchObject({ unanswered: 1, complete: false });
  });

  test('asks nothing in an ignored domain', async () => {
    const names = ['db.corp.example.', 'www.example.'];
    const { asked, log } = await compared(denying, denying, { names, ignored: ['corp.example.'] });
    expect([asked, log.filter(({ name }) => name.includes('corp'))]).toEqual([1, []]);
  });

  test('keeps to its rate, also when it asks again', async () => {
    const names = Array.from({ length: 60 }, (_, index) => `n${index}.example.`);
    const { log } = await compared(denying, empty, { names, rate: 20 });
    const times = log.filter(({ server, name }) => server === THEIRS && names.includes(name)).map(({ at }) => at);
    expect(times).toHaveLength(60 * 6);
    expect(times.filter((at, index) => at - times[index - 20] < 999)).toEqual([]);
  });

  test('stops early, and says so, when a server has gone silent', async () => {
    const names = Array.from({ length: 3000 }, (_, index) => `n${index}.example.`);
    const { asked, complete, unchecked } = await compared(silent, denying, { names, rate: 5000 });
    expect([asked < 1000, complete]).toEqual([true, false]);
    expect(unchecked).toContainEqual(expect.objectContaining({ reason: 'a server has stopped replying' }));
  });
});

describe('the file of --names', () => {
  const read = async (text) =>
    (await readNamesFile(testLab().file('names', text))).map(({ name, type }) => `${name} ${types.name(type)}`);
  const logged = (question) => `[INFO] 10.244.0.5:41 - 7 "${question} udp 41 false 512" NOERROR qr,rd,ra 80 0.0002s`;

  test('may be a list, as people type it', async () => {
    expect(await read('\ufeff# ours\r\nWWW.Example.\r\n\r\n  _x._tcp.example IN srv ; why\r\n192.0.2.1')).toEqual([
      'www.example. A',
      'www.example. AAAA',
      '_x._tcp.example. SRV',
      '1.2.0.192.in-addr.arpa. PTR',
    ]);
  });

  test("may be CoreDNS's log, also with a collector's additions", async () => {
    const lines = [
      '.:53',
      'CoreDNS-1.11.3',
      logged('A IN\u00a0www.example.'),
      `[pod/coredns-1/coredns] 2026-01-05T10:00:00Z ${logged('A IN WWW.example.')}`,
      '[ERROR] plugin/errors: 2 down.example. A: i/o timeout',
      JSON.stringify({ log: logged('MX IN mail.example.') }),
    ];
    expect(await read(lines.join('\n'))).toEqual(['www.example. A', 'mail.example. MX']);
  });

  test.each([
    ['a.example\nhttps://b.example/', /names:2: error: .* is not a domain name. Fix: /],
    ['a.example b.example', /names:1: error: .*write one name on each line/],
    ['a.example AAA', /names:1: error: "AAA" is not a record type.*AAAA/],
    ['# nothing', /it holds no name/],
    ['CoreDNS-1.11.3\n[INFO] plugin/reload: Running', /add the line "log"/],
  ])('is refused if it is %j', async (text, message) => {
    await expect(read(text)).rejects.toThrow(message);
  });

  test('is refused past its limit', async () => {
    const text = Array.from({ length: MAX_NAMED_QUESTIONS + 1 }, (_, index) => `n${index}.example A`).join('\n');
    await expect(read(text)).rejects.toThrow(`names:${MAX_NAMED_QUESTIONS + 1}: error: there are over`);
  });
});
