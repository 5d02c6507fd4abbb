import dnsPacket from 'dns-packet';
import { formatEndpoint, isWildcard } from '../../src/base/address.js';
import { OperatorError } from '../../src/base/errors.js';
import { FairShare } from '../../src/base/fair-share.js';
import { PortTaken } from '../../src/server/bind.js';
import { connector } from '../../src/transport/connect.js';
import { ConnectionLost } from '../../src/transport/transport.js';
import { readReply } from '../../src/wire/reply.js';
import { encodeRequest } from '../../src/wire/request.js';
import { always, isProbe, replyTo } from './replies.js';

/** Upstreams, sockets and a host that exist only in memory. It counts what is open, and can fail at any step. */
export class FakePlatform {
  io = { path: 'batched' };
  subscriberSlots = new FairShare(5000);
  /** What each upstream does with a decoded query: a reply's parts, with `delayMs`; or nothing, for silence. */
  upstreams = {};
  fallback = always('192.0.2.1');
  /** Every query sent upstream, but for health checks and loop probes. */
  asked = [];
  /** The open sockets by address, and everything that is open. */
  sockets = new Map();
  open = new Set();
  /** Counts each opening and each closing. */
  changes = 0;
  nextId = 1;
  /** Ports that another program holds. */
  takenPorts = [];
  /** When this has counted down to 0, that one step fails. */
  stepsUntilFailure = Number.POSITIVE_INFINITY;

  constructor(clock, { dial, hasHost } = {}) {
    this.clock = clock;
    this.dial = dial ?? ((servers) => () => this.track(`subscription ${servers()[0].address}`));
    if (hasHost) this.host = this.fakeHost();
  }

  step() {
    if (this.stepsUntilFailure-- === 0) throw new OperatorError('an injected failure');
  }

  /** Notes something as open, and returns the function that closes it. */
  track(name) {
    const entry = { name };
    this.open.add(entry);
    this.changes++;
    return () => {
      if (this.open.delete(entry)) this.changes++;
    };
  }

  openTransports = (server, connection) => {
    this.step();
    // This checks the TLS files as the product does, and opens nothing.
    connector(server, connection.tls);
    const close = this.track(`upstream ${formatEndpoint(server)}`);
    return { udp: this.transport(server.address, 'udp'), tcp: { ...this.transport(server.address, 'tcp'), close } };
  };

  openDns = async (endpoint, content) => {
    this.step();
    const blocks = ({ endpoint: { address, port } }) =>
      port === endpoint.port && (address === endpoint.address || isWildcard(address) || isWildcard(endpoint.address));
    const key = formatEndpoint(endpoint);
    if (this.takenPorts.includes(endpoint.port) || [...this.sockets.values()].some(blocks))
      throw new PortTaken(`cannot listen on ${key} (EADDRINUSE)`);
    const untrack = this.track(`socket ${key}`);
    const close = () => {
      if (this.sockets.get(key) === socket) this.sockets.delete(key);
      untrack();
    };
    const serve = (next) => Object.assign(socket, { content: next });
    const socket = { endpoint, content, serve, close, drain: async () => close() };
    this.sockets.set(key, socket);
    return socket;
  };

  openHttp = this.openDns;

  /** `history` holds each set of rules that the host was given. */
  fakeHost() {
    const host = {
      history: [],
      leased: [],
      apply: async (rules) => {
        host.history.push(rules);
        this.step();
      },
      async holdLeaseFor(sockets) {
        host.leased = sockets.map(({ endpoint }) => formatEndpoint(endpoint)).sort();
      },
      requireReachable() {},
      whyNotReady: () => ({}),
      status: () => undefined,
      release: async () => {},
    };
    return host;
  }

  transport(address, protocol) {
    const sendDatagram = (payload, onReceive) => {
      const bytes = Buffer.from(payload, 'latin1');
      const query = dnsPacket.decode(bytes);
      const [{ name, type }] = query.questions;
      if (!isProbe(query.questions[0])) this.asked.push({ address, protocol, name, type, query, at: this.clock.now() });
      const {
        delayMs = 0,
        raw,
        close,
        ...parts
      } = (this.upstreams[address] ?? this.fallback)(query, protocol, bytes) ?? { delayMs: 1e9 };
      if (close)
        return this.clock.after(delayMs, () => onReceive(new (protocol === 'tcp' ? ConnectionLost : Error)('closed')));
      const deliver = async () => onReceive(((await raw) ?? replyTo(query, parts)).toString('latin1'));
      return this.clock.after(delayMs, deliver);
    };
    const send = (request, done) => {
      const id = this.nextId++ & 0xffff;
      return sendDatagram(encodeRequest(request, id), (received) => {
        const outcome = typeof received === 'string' ? readReply(received, request, id) : received;
        if (outcome) done(outcome);
      });
    };
    return { send, close() {} };
  }
}
