import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { SCHEMAS } from '../../src/cluster/schemas.js';
import { readAll } from '../../src/kube/body.js';
import { ApiClient } from '../../src/kube/client.js';
import { ListReader } from '../../src/kube/list-reader.js';
import { ProtobufListReader } from '../../src/kube/protobuf-list-reader.js';
import { proxyFromEnvironment } from '../../src/kube/proxy.js';
import { FakeClock } from '../support/fake-clock.js';
import { holds } from '../support/properties.js';
import { testLab } from '../support/servers.js';

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

function clientFor(cluster) {
  const kubeconfig = testLab().file('kubeconfig', {
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'c', user: { token: 't' } }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'c' } }],
    'current-context': 'c',
  });
  return ApiClient.connect({ kubeconfig }, new FakeClock());
}

test('gzip is asked for and unpacked, and a reply that is cut short fails', async () => {
  const packed = gzipSync('é'.repeat(100_000));
  const server = createServer(({ url, headers }, response) =>
    response
      .writeHead(200, { 'content-encoding': headers['accept-encoding'] })
      .end(url === '/whole' ? packed : packed.subarray(0, 100)),
  );
  const api = await clientFor({ server: `http://${await listen(server)}` });
  expect(await readAll(await api.open('/whole', 60_000))).toBe('é'.repeat(100_000));
  await expect(readAll(await api.open('/cut', 60_000))).rejects.toThrow(/unexpected end/);
});

test.each(['http', 'https'])("a kubeconfig's proxy-url is used for an %s server", async (scheme) => {
  const server = createServer((_, response) => response.end('hello'));
  const target = await listen(server);
  const tunnels = [];
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url);
    if (scheme === 'https') return socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(connect(server.address().port, '127.0.0.1')).pipe(socket);
  });
  const api = await clientFor({ server: `${scheme}://${target}`, 'proxy-url': `http://${await listen(proxy)}` });
  const outcome = await api.open('/', 60_000).then(readAll, (error) => error.message);
  expect([tunnels, outcome]).toEqual([[target], scheme === 'http' ? 'hello' : 'Bad response: 403']);
});

test.each([
  ['https://10.96.0.1', '', true],
  ['http://10.96.0.1', '', false],
  ['https://127.0.0.2:6443', '', false],
  ['https://[::1]', '', false],
  ['https://localhost', '', false],
  ['https://10.96.0.1', '*', false],
  ['https://10.96.0.1', 'example.com, 10.96.0.0/12', false],
  ['https://10.96.0.1', '10.0.0.0/16,10.96.0.0/99,10.96.0.0/,,', true],
  ['https://10.96.0.1', '10.96.0.1:443', false],
  ['https://10.96.0.1', '10.96.0.1:6443', true],
  ['https://[fd00::1]', 'fd00::/64', false],
  ['https://[fd00::1]:6443', '[fd00::1]:6443', false],
  ['https://api.example.com', 'EXAMPLE.com', false],
  ['https://api.example.com', '*.example.com', false],
  ['https://example.com', '.example.com', true],
  ['https://badexample.com', 'example.com', true],
])('%s with NO_PROXY=%j goes through HTTPS_PROXY: %s', (server, exceptions, isProxied) => {
  expect(proxyFromEnvironment(new URL(server), { HTTPS_PROXY: 'proxy:3128', no_proxy: exceptions })).toBe(
    isProxied ? 'http://proxy:3128' : undefined,
  );
});

test('a list gives the same items wherever its chunks end', () => {
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant({ items: ['\\', '"],', { items: [] }] }));
  holds(
    fc.property(fc.array(value), value, fc.integer({ min: 1, max: 90 }), fc.nat(2), (items, other, size, indent) => {
      const text = JSON.stringify({ before: other, items, after: other }, null, indent);
      const reader = new ListReader();
      const read = [];
      for (let at = 0; at < text.length; at += size) read.push(...reader.push(text.slice(at, at + size)));
      const whole = JSON.parse(text);
      expect([read, reader.end()]).toEqual([whole.items, { ...whole, items: [] }]);
    }),
    500,
  );
});

test('an item is given out as soon as the next begins, and an endless one is refused', () => {
  const reader = new ListReader();
  expect(reader.push('{"items":[{"a":1},{"b":"')).toEqual([{ a: 1 }]);
  expect(() => reader.push('x'.repeat(17 * 2 ** 20))).toThrow('over 16 MiB');
});

const varint = (value) =>
  value < 128 ? String.fromCharCode(value) : String.fromCharCode((value & 127) | 128) + varint(value >> 7);
const field = (number, content) => varint(8 * number + 2) + varint(content.length) + content;
const NAMES = ['a', 'b'.repeat(200)];
const ITEMS = NAMES.map((name) => field(2, field(1, field(1, name) + field(17, 'unwanted')))).join('');
const PROTOBUF_LIST = `k8s\0${field(1, field(1, 'v1'))}${field(2, field(1, field(2, '10')) + ITEMS)}`;

function readProtobuf(bytes, size = bytes.length) {
  const reader = new ProtobufListReader(SCHEMAS.Namespace);
  const items = [];
  for (let at = 0; at < bytes.length; at += size) items.push(...reader.push(bytes.slice(at, at + size)));
  return { ...reader.end(), items };
}

test('a list in protobuf gives the same items wherever its chunks end, and one that is cut short fails', () => {
  const items = NAMES.map((name) => ({ metadata: { name } }));
  for (let size = 1; size < PROTOBUF_LIST.length; size++) {
    expect(readProtobuf(PROTOBUF_LIST + field(3, ''), size)).toEqual({ metadata: { resourceVersion: '10' }, items });
    expect(() => readProtobuf(PROTOBUF_LIST.slice(0, size))).toThrow('cut short');
  }
});

test('damaged protobuf gives a list or a syntax error, and an endless item is refused', () => {
  holds(
    fc.property(fc.nat(PROTOBUF_LIST.length - 1), fc.nat(255), (at, byte) => {
      try {
        readProtobuf(PROTOBUF_LIST.slice(0, at) + String.fromCharCode(byte) + PROTOBUF_LIST.slice(at + 1));
      } catch (error) {
        expect(error).toBeInstanceOf(SyntaxError);
      }
    }),
    500,
  );
  const endless = `k8s\0${field(2, field(2, 'x'.repeat(18 * 2 ** 20)))}`;
  expect(() => readProtobuf(endless, 17 * 2 ** 20)).toThrow('over 16 MiB');
});
