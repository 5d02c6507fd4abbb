// A DNS and HTTP client that shares no code with the product.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import dnsPacket from 'dns-packet';

export function splitAddress(server) {
  const [, host, port = 53] = /^\[(.*)\]:(\d+)$/.exec(server) ?? /^([^:]*):(\d+)$/.exec(server) ?? [server, server];
  return { host, port: Number(port) };
}

export function encodeQuery(
  name,
  type = 'A',
  { id = 4660, edns, dnssecOk, options, flags = 0, class: queryClass } = {},
) {
  const opt = {
    type: 'OPT',
    name: '.',
    udpPayloadSize: edns ?? 1232,
    flags: dnssecOk ? dnsPacket.DNSSEC_OK : 0,
    options,
  };
  return dnsPacket.encode({
    id,
    flags: dnsPacket.RECURSION_DESIRED | flags,
    questions: [{ name, type: type === 'HTTPS' ? 'UNKNOWN_65' : type, class: queryClass }],
    additionals: edns || dnssecOk || options ? [opt] : [],
  });
}

export const framed = (message) => Buffer.concat([Buffer.from([message.length >> 8, message.length & 255]), message]);

/** Calls back with each message of a TCP stream. */
export function onFrames(socket, handle) {
  let held = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    held = Buffer.concat([held, chunk]);
    while (held.length >= 2 && held.length >= 2 + held.readUInt16BE(0)) {
      const end = 2 + held.readUInt16BE(0);
      const message = held.subarray(2, end);
      held = held.subarray(end);
      handle(message);
    }
  });
}

/** Sends bytes, and returns the first reply's, or undefined after the timeout or an error. */
export function exchange(server, message, { tcp, timeoutMs = 4000 } = {}) {
  const { host, port } = splitAddress(server);
  return new Promise((resolve) => {
    const socket = tcp ? connect(port, host) : createSocket(host.includes(':') ? 'udp6' : 'udp4');
    const timer = setTimeout(() => finish(), timeoutMs);
    function finish(reply) {
      clearTimeout(timer);
      socket
        .removeAllListeners('message')
        .removeAllListeners('error')
        .on('error', () => {});
      if (tcp) socket.destroy();
      else socket.close();
      resolve(reply);
    }
    socket.on('error', () => finish());
    if (tcp) {
      onFrames(socket.on('end', finish), finish);
      socket.write(framed(message));
    } else socket.on('message', finish).connect(port, host, () => socket.send(message));
  });
}

function dataText({ type, data }) {
  const absolute = (name) => (name === '.' ? name : `${name}.`);
  if (type === 'SOA')
    return `${absolute(data.mname)} ${absolute(data.rname)} 0 ${data.refresh} ${data.retry} ${data.expire} ${data.minimum}`;
  if (type === 'SRV') return `${data.priority} ${data.weight} ${data.port} ${absolute(data.target)}`;
  if (type === 'MX') return `${data.preference} ${absolute(data.exchange)}`;
  if (type === 'TXT') return data.map((text) => `"${text}"`).join(' ');
  return ['CNAME', 'NS', 'PTR'].includes(type) ? absolute(data) : String(data);
}

/** A reply in plain terms. Records are in zone-file form, with an SOA's serial as 0. */
export function describe(bytes) {
  if (!bytes) return { rcode: 'NO REPLY', data: [], ttls: [], answer: [] };
  const reply = dnsPacket.decode(bytes);
  const text = (records) =>
    records
      .filter(({ type }) => type !== 'OPT')
      .map(
        (record) => `${record.name === '.' ? '' : record.name}. ${record.ttl} IN ${record.type} ${dataText(record)}`,
      );
  return {
    id: reply.id,
    rcode: reply.rcode,
    flags: ['aa', 'tc', 'rd', 'ra', 'ad', 'cd'].filter((flag) => reply[`flag_${flag}`]),
    question: reply.questions[0]?.name,
    data: reply.answers.map(dataText),
    ttls: reply.answers.map(({ ttl }) => ttl),
    answer: text(reply.answers),
    authority: text(reply.authorities),
    additional: text(reply.additionals),
    opt: reply.additionals.find(({ type }) => type === 'OPT'),
    size: bytes.length,
  };
}

export async function ask(server, name, type = 'A', options = {}) {
  return describe(await exchange(server, encodeQuery(name, type, options), options));
}

export async function get(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(5000) });
  return { status: response.status, body: await response.text() };
}

export const getAll = (urls) => Promise.all(urls.map(get));

/** The sum of a metric's series that have these labels. */
export function sumOf(exposition, name, labels) {
  const wanted = Object.entries(labels ?? {}).map(([key, value]) => `${key}="${value}"`);
  return exposition
    .split('\n')
    .filter(
      (line) =>
        (line.startsWith(`${name}{`) || line.startsWith(`${name} `)) && wanted.every((pair) => line.includes(pair)),
    )
    .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0);
}

export async function metric(server, name, labels) {
  return sumOf((await get(`http://${server}/metrics`)).body, name, labels);
}

// Each process has a loopback address of its own where there are many, so parallel tests cannot take each other's ports.
const OWN_LOOPBACK =
  process.platform === 'linux'
    ? `127.${64 + ((process.pid >> 16) & 63)}.${(process.pid >> 8) & 255}.${process.pid & 255}`
    : '127.0.0.1';
let nextPort = 20_000 + (process.pid % 100) * 100;

/** A loopback address and port that nothing listens on. */
export async function freeAddress(host = OWN_LOOPBACK) {
  for (;;) {
    const port = nextPort++;
    const server = createServer().listen(port, host);
    const isFree = await once(server, 'listening').then(
      () => true,
      () => false,
    );
    await new Promise((resolve) => server.close(resolve));
    if (isFree) return `${host}:${port}`;
  }
}
