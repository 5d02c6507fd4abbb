import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { constants, createSecureServer } from 'node:http2';
import { createServer } from 'node:https';
import dnsPacket from 'dns-packet';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { makeCertificate } from '../../scripts/lab/certificate.js';
import { freeAddress, splitAddress } from '../../scripts/lab/client.js';
import { until } from '../../scripts/lab/lab.js';
import { parseServer } from '../../src/config/server-address.js';
import { askOnce } from '../../src/transport/ask-once.js';
import { connector } from '../../src/transport/connect.js';
import { HttpsTransport } from '../../src/transport/https.js';
import { FakeClock } from '../support/fake-clock.js';
import { always, replyTo } from '../support/replies.js';
import { rootZone, sharedLab, startAgent } from '../support/servers.js';

const QUESTION = { name: 'x.example.', type: 1, class: 1 };
const lab = sharedLab();
let [key, cert] = [];
beforeAll(async () => {
  [key, cert] = await makeCertificate(lab, lab.root, 'dns.example', 'DNS:dns.example');
});

test("CoreDNS's HTTPS server answers forward and forwardTo, but only with the right authority and name", async () => {
  const address = await freeAddress();
  const { host, port } = splitAddress(address);
  const template = 'template IN A {\nanswer "{{ .Name }} 60 IN A 192.0.2.44"\n}';
  const served = `https://.:${port} {\nbind ${host}\ntls ${cert} ${key}\n${template}\n}`;
  await lab.start(['coredns', '-conf', lab.file('server', served)]).waitFor(/CoreDNS-/);
  const block = (zone, options) => `${zone} {\nforward . https://${address} {\n${options}\n}\n}\n`;
  const corefile =
    block('post', `tls ${cert}\ntls_servername dns.example`) +
    block('get', `doh_method GET\ntls ${cert}\ntls_servername dns.example`) +
    block('name', `tls ${cert}\ntls_servername other.example`) +
    block('authority', 'tls_servername dns.example');
  const json = rootZone({ forwardTo: [`https://${host}%dns.example:${port}/dns-query`] });
  const [fromCorefile, fromJson] = [
    await startAgent(lab, ['--config', lab.file('Corefile', corefile)]),
    await startAgent(lab, ['--config', lab.file('zones.json', json), '--upstream', address, '--cluster-dns', address], {
      env: { NODE_EXTRA_CA_CERTS: cert },
    }),
  ];
  const replies = await Promise.all([
    ...['x.post', 'x.get', 'x.name', 'x.authority'].map((name) => fromCorefile.query(name)),
    fromJson.query('x.example'),
  ]);
  expect(replies.map(({ data, rcode }) => data[0] ?? rcode)).toEqual([
    '192.0.2.44',
    '192.0.2.44',
    'SERVFAIL',
    'SERVFAIL',
    '192.0.2.44',
  ]);
});

/** A server that injects faults. `behave` gets the stream and the reply that it should have sent. */
async function mockServer() {
  const { host, port } = splitAddress(await freeAddress());
  const mock = { sessions: [], clock: new FakeClock(), behave: (stream, reply) => stream.end(reply) };
  const server = createSecureServer({ key: readFileSync(key), cert: readFileSync(cert) });
  server.on('session', (session) => mock.sessions.push(session));
  server.on('stream', async (stream) => {
    stream.on('error', () => {});
    const chunks = [];
    await once(
      stream.on('data', (chunk) => chunks.push(chunk)),
      'end',
    );
    const query = dnsPacket.decode(Buffer.concat(chunks));
    mock.behave(stream, replyTo(query, always('192.0.2.1')(query)));
  });
  await once(server.listen(port, host), 'listening');
  const target = parseServer(`https://${host}%dns.example:${port}`);
  const connect = connector(target, { ca: { text: readFileSync(cert, 'utf8') } });
  const options = { server: target, https: target.tls.https, connect, idleMs: 10_000, maxAgeMs: 0 };
  const transport = new HttpsTransport(options, mock.clock);
  onTestFinished(() => {
    transport.close();
    server.close();
    for (const session of mock.sessions) session.destroy();
  });
  const request = { question: QUESTION, edns: true };
  mock.send = (done) => transport.send(request, done);
  mock.ask = async () => {
    const outcome = await new Promise(mock.send);
    return outcome instanceof Error ? outcome.message : outcome.answers[0].ttl;
  };
  return mock;
}

const responding = (headers, body) => (stream, reply) => {
  stream.respond(headers);
  stream.end(body ?? reply);
};

test.each([
  ['an Age', responding({ age: '45' }), 15],
  ['an HTTP error', responding({ ':status': 503 }), 'the HTTP status is 503'],
  ['a web page', responding({}, '<html>Sign in to this network</html>'), 'the HTTP reply holds no answer to the query'],
  ['a huge body', responding({}, Buffer.alloc(200_000)), 'the HTTP reply is too long for DNS'],
  ['a closed connection', (stream) => stream.session.destroy(), expect.stringMatching(/closed|ECONNRESET/)],
])('after %s, the next query is answered', async (_, behave, outcome) => {
  const mock = await mockServer();
  mock.behave = behave;
  expect(await mock.ask()).toEqual(outcome);
  mock.behave = responding({});
  expect(await mock.ask()).toBe(60);
});

test('queries that a server turns away with GOAWAY are sent again, for as long as it takes some', async () => {
  const mock = await mockServer();
  const { NGHTTP2_NO_ERROR, NGHTTP2_REFUSED_STREAM } = constants;
  mock.behave = (stream, reply) => {
    if (stream.id === 19) stream.session.goaway(NGHTTP2_NO_ERROR, stream.id);
    if (stream.id <= 19) responding({})(stream, reply);
  };
  expect(await Promise.all(Array.from({ length: 80 }, mock.ask))).toEqual(Array(80).fill(60));

  const before = mock.sessions.length;
  mock.behave = (stream) => stream.close(NGHTTP2_REFUSED_STREAM);
  expect(await mock.ask()).toMatch(/REFUSED_STREAM/);
  expect(mock.sessions.length).toBeLessThanOrEqual(before + 2);
});

test.each([
  ['a closed port', undefined, /ECONNREFUSED/],
  [
    'a server without HTTP/2',
    () => createServer({ key: readFileSync(key), cert: readFileSync(cert) }),
    /alert|protocol/i,
  ],
])('%s fails a single query at once', async (_, makeServer, reason) => {
  const address = await freeAddress();
  const { host, port } = splitAddress(address);
  const listening = makeServer?.().listen(port, host);
  if (listening) await once(listening, 'listening');
  onTestFinished(() => void listening?.close());
  const query = { server: parseServer(`https://${address}`), question: QUESTION, protocol: 'udp', timeoutMs: 1000 };
  expect((await askOnce(query, new FakeClock())).message).toMatch(reason);
});

test('queries share one connection, which is replaced when it breaks or goes silent, and closed when idle', async () => {
  const mock = await mockServer();
  mock.behave = responding({});
  expect([await Promise.all(Array.from({ length: 50 }, mock.ask)), mock.sessions.length]).toEqual([
    Array(50).fill(60),
    1,
  ]);

  mock.behave = (stream, reply) =>
    stream.session === mock.sessions[0] ? stream.session.destroy() : responding({})(stream, reply);
  expect([await mock.ask(), mock.sessions.length]).toEqual([60, 2]);

  mock.behave = (stream, reply) => stream.session === mock.sessions[1] || responding({})(stream, reply);
  const cancel = mock.send(() => expect.unreachable());
  await mock.clock.advance(2000);
  expect([await mock.ask(), mock.sessions.length]).toEqual([60, 3]);

  cancel();
  await mock.clock.advance(10_000);
  await until('every connection to close', () => mock.sessions.every((session) => session.destroyed));
});
