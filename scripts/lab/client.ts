// A DNS and HTTP client that shares no code with the product.
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer, Socket } from 'node:net';
import dnsPacket, { type Answer, type OptAnswer, type PacketOpt, type RecordClass, type RecordType } from 'dns-packet';

interface QueryOptions {
  id?: number;
  /** The UDP size to advertise. */
  edns?: number;
  dnssecOk?: boolean;
  options?: PacketOpt[];
  flags?: number;
  class?: RecordClass;
}

interface ExchangeOptions {
  tcp?: boolean;
  /** The source address of a datagram. */
  from?: string;
  timeoutMs?: number;
}

type QueryType = RecordType | 'HTTPS';
type Labels = Record<string, string>;
type DataRecord = Exclude<Answer, OptAnswer>;

/** When no reply came, `rcode` is `NO REPLY` and the optional fields are absent. */
export interface Reply {
  rcode: string;
  data: string[];
  ttls: (number | undefined)[];
  answer: string[];
  id?: number;
  flags?: string[];
  question?: string;
  authority?: string[];
  additional?: string[];
  opt?: Answer;
  size?: number;
}

export function splitAddress(server: string): { host: string; port: number } {
  const [, host, port = 53] = /^\[(.*)\]:(\d+)$/.exec(server) ?? /^([^:]*):(\d+)$/.exec(server) ?? [server, server];
  return { host, port: Number(port) };
}

export function encodeQuery(
  name: string,
  type: QueryType = 'A',
  { id = 4660, edns, dnssecOk, options, flags = 0, class: queryClass }: QueryOptions = {},
): Buffer {
  const opt = {
    type: 'OPT',
    name: '.',
    udpPayloadSize: edns ?? 1232,
    flags: dnssecOk ? dnsPacket.DNSSEC_OK : 0,
    options,
  } as OptAnswer;
  return dnsPacket.encode({
    id,
    flags: dnsPacket.RECURSION_DESIRED | flags,
    questions: [{ name, type: type === 'HTTPS' ? ('UNKNOWN_65' as RecordType) : type, class: queryClass }],
    additionals: edns || dnssecOk || options ? [opt] : [],
  });
}

export const framed = (message: Buffer): Buffer =>
  Buffer.concat([Buffer.from([message.length >> 8, message.length & 255]), message]);

/** Calls back with each message of a TCP stream. */
export function onFrames(socket: Socket, handle: (message: Buffer) => void): void {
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
export function exchange(
  server: string,
  message: Buffer,
  { tcp, from, timeoutMs = 4000 }: ExchangeOptions = {},
): Promise<Buffer | undefined> {
  const { host, port } = splitAddress(server);
  return new Promise((resolve) => {
    const socket = tcp ? connect(port, host) : createSocket(host.includes(':') ? 'udp6' : 'udp4');
    const timer = setTimeout(() => finish(), timeoutMs);
    function finish(reply?: Buffer) {
      clearTimeout(timer);
      socket.removeAllListeners('message');
      socket.removeAllListeners('error');
      socket.on('error', () => {});
      if (socket instanceof Socket) socket.destroy();
      else socket.close();
      resolve(reply);
    }
    socket.on('error', () => finish());
    if (socket instanceof Socket) {
      onFrames(socket.on('end', finish), finish);
      socket.write(framed(message));
    } else socket.on('message', finish).bind(0, from, () => socket.connect(port, host, () => socket.send(message)));
  });
}

function dataText({ type, data }: DataRecord): string {
  const absolute = (name: string) => (name === '.' ? name : `${name}.`);
  if (type === 'SOA')
    return `${absolute(data.mname)} ${absolute(data.rname)} 0 ${data.refresh} ${data.retry} ${data.expire} ${data.minimum}`;
  if (type === 'SRV') return `${data.priority} ${data.weight} ${data.port} ${absolute(data.target)}`;
  if (type === 'MX') return `${data.preference} ${absolute(data.exchange)}`;
  if (type === 'RRSIG') return `${data.typeCovered} ${data.signersName} ${data.signature.toString('base64')}`;
  if (type === 'NSEC') return `${absolute(data.nextDomain)} ${data.rrtypes.join(' ')}`;
  if (type === 'TXT')
    return [data]
      .flat()
      .map((text) => `"${text}"`)
      .join(' ');
  return type === 'CNAME' || type === 'NS' || type === 'PTR' ? absolute(data) : String(data);
}

/** A reply in plain terms. Records are in zone-file form, with an SOA's serial as 0. */
export function describe(bytes: Buffer | undefined): Reply {
  if (!bytes) return { rcode: 'NO REPLY', data: [], ttls: [], answer: [] };
  // The library's types leave out `rcode`, and do not say that decoding fills in every section.
  const reply = dnsPacket.decode(bytes) as Required<dnsPacket.DecodedPacket> & { rcode: string };
  const withoutOpt = (records: Answer[]) => records.filter((record) => record.type !== 'OPT');
  const text = (records: Answer[]) =>
    withoutOpt(records).map(
      (record) => `${record.name === '.' ? '' : record.name}. ${record.ttl} IN ${record.type} ${dataText(record)}`,
    );
  return {
    id: reply.id,
    rcode: reply.rcode,
    flags: (['aa', 'tc', 'rd', 'ra', 'ad', 'cd'] as const).filter((flag) => reply[`flag_${flag}`]),
    question: reply.questions[0]?.name,
    data: withoutOpt(reply.answers).map(dataText),
    ttls: withoutOpt(reply.answers).map(({ ttl }) => ttl),
    answer: text(reply.answers),
    authority: text(reply.authorities),
    additional: text(reply.additionals),
    opt: reply.additionals.find(({ type }) => type === 'OPT'),
    size: bytes.length,
  };
}

export async function ask(
  server: string,
  name: string,
  type: QueryType = 'A',
  options: QueryOptions & ExchangeOptions = {},
): Promise<Reply> {
  return describe(await exchange(server, encodeQuery(name, type, options), options));
}

export async function get(url: string): Promise<{ status: number; body: string }> {
  const response = await fetch(url, { signal: AbortSignal.timeout(5000) });
  return { status: response.status, body: await response.text() };
}

export const getAll = (urls: string[]) => Promise.all(urls.map(get));

/** The sum of a metric's series that have these labels. */
export function sumOf(exposition: string, name: string, labels?: Labels): number {
  const wanted = Object.entries(labels ?? {}).map(([key, value]) => `${key}="${value}"`);
  return exposition
    .split('\n')
    .filter(
      (line) =>
        (line.startsWith(`${name}{`) || line.startsWith(`${name} `)) && wanted.every((pair) => line.includes(pair)),
    )
    .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0);
}

export async function metric(server: string, name: string, labels?: Labels): Promise<number> {
  return sumOf((await get(`http://${server}/metrics`)).body, name, labels);
}

// Each process has a loopback address of its own where there are many, so parallel tests cannot take each other's ports.
// The address is random, because processes in different enclosures have the same numbers.
const OWN_LOOPBACK =
  process.platform === 'linux' ? `127.${randomInt(64, 128)}.${randomInt(256)}.${randomInt(1, 255)}` : '127.0.0.1';
let nextPort = 20_000 + randomInt(100) * 100;

/** A loopback address and port that nothing listens on. */
export async function freeAddress(host = OWN_LOOPBACK): Promise<string> {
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
