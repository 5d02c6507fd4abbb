import dnsPacket from 'dns-packet';
import { describe, encodeQuery } from '../../scripts/lab/client.mjs';
import { Assembly } from '../../src/app/assembly.js';
import { layOut } from '../../src/app/layout.js';
import { agentSettings, resolverSettings } from '../../src/cli/settings.js';
import { parseConfig } from '../../src/config/load.js';
import { realSources } from '../../src/config/sources.js';
import { Responder } from '../../src/server/responder.js';
import { Cell } from '../../src/telemetry/metrics.js';
import { NEEDS_TCP } from '../../src/upstream/transport.js';
import { udpTransport } from '../../src/upstream/udp.js';
import { KnownClient, parseQuery } from '../../src/wire/query.js';
import { RENDER_ROOM_BYTES } from '../../src/wire/render.js';
import { settle } from './fake-clock.js';
import { always, replyTo } from './replies.js';
import { testRuntime } from './runtime.js';

const at = (address) => [{ address, port: 53 }];
const buffer = Buffer.alloc(RENDER_ROOM_BYTES);

/** Every stage as the product assembles them, with only the network and the clock replaced. */
export class World {
  /** What each upstream does with a decoded query: a reply's parts, with `delayMs`; or nothing, for silence. */
  upstreams = {};
  fallback = always('192.0.2.1');
  /** Every query sent upstream, but for health checks and loop probes. */
  asked = [];

  constructor({ role = 'agent', flags, clock, dial = () => () => () => {} } = {}) {
    this.runtime = testRuntime(clock);
    this.clock = this.runtime.clock;
    const common = { upstream: at('10.0.0.1'), ...flags };
    this.settings =
      role === 'agent'
        ? agentSettings({
            noHostSetup: true,
            nodeListen: at('127.0.0.10'),
            clusterListen: at('127.0.0.11'),
            clusterDns: at('10.96.0.10'),
            ...common,
          })
        : resolverSettings({ listen: at('127.0.0.11'), ...common });
    const openTransports = ({ address }) => ({
      udp: this.transport(address, 'udp'),
      tcp: this.transport(address, 'tcp'),
    });
    this.assembly = new Assembly(this.settings, { openTransports, dial }, this.runtime);
  }

  /** `config` is a Corefile, the settings of the cluster listener's root zone, or nothing for the built-in one. */
  static async serving(config, options) {
    const world = new World(options);
    await world.configure(config);
    return world;
  }

  async configure(given) {
    const isZone = typeof given === 'object' && !given.mode;
    const file = isZone
      ? {
          mode: 'Required',
          kubeDNSOverrides: { '.': { ...(given.forwardTo ? {} : { forwardDestination: 'VnetDNS' }), ...given } },
        }
      : given;
    const options = { clusterDomain: 'cluster.local.', sources: realSources };
    const loaded = await (file
      ? parseConfig(typeof file === 'string' ? file : JSON.stringify(file), 'test', options)
      : this.settings.origin.load(realSources));
    if (!loaded.config) throw new Error(JSON.stringify(loaded.diagnostics));
    this.generation = await this.assembly.build(layOut(loaded.config, this.settings));
    this.assembly.resources.commit();
  }

  transport(address, protocol) {
    const sendDatagram = (payload, onReceive) => {
      const bytes = Buffer.from(payload, 'latin1');
      const query = dnsPacket.decode(bytes);
      const [{ name, type }] = query.questions;
      if (name !== '.' && type !== 'HINFO')
        this.asked.push({ address, protocol, name, type, query, at: this.clock.now() });
      const {
        delayMs = 0,
        raw,
        ...parts
      } = (this.upstreams[address] ?? this.fallback)(query, protocol, bytes) ?? { delayMs: 1e9 };
      const deliver = async () => onReceive(((await raw) ?? replyTo(query, parts)).toString('latin1'));
      return this.clock.after(delayMs, deliver);
    };
    const { send, close } = udpTransport(sendDatagram, new Cell());
    // Over TCP, a damaged reply is the end.
    const overTcp = (request, done) =>
      send(request, (outcome) => done(outcome === NEEDS_TCP ? new Error('malformed') : outcome));
    return { send: protocol === 'tcp' ? overTcp : send, close };
  }

  /** Sends bytes. The result's `bytes` and `reply` are set as soon as the listener has written a reply. */
  sendBytes(bytes, { listener = '127.0.0.11:53', client = '10.244.0.2', tcp } = {}) {
    const call = {};
    const commit = (_, size) => {
      call.bytes = Buffer.from(buffer.subarray(0, size));
      call.tookMs = this.clock.now() - query.receivedAt;
    };
    const query = parseQuery(
      bytes,
      0,
      bytes.length,
      new KnownClient(tcp ? 'tcp' : 'udp', 4, client, 40000),
      this.clock.now(),
    );
    const { router } = this.generation.services.get(listener);
    if (query) new Responder(router, this.runtime).serve(query, { buffer, position: 0, pending: 0, commit });
    // The listener reuses its buffer at once.
    bytes.fill(0xff);
    return Object.defineProperty(call, 'reply', { get: () => call.bytes && describe(call.bytes) });
  }

  send(name, type = 'A', options = {}) {
    return this.sendBytes(encodeQuery(name, type, options), options);
  }

  /** Lets time pass until the reply comes. */
  async ask(name, type, options) {
    const call = this.send(name, type, options);
    if (!call.bytes) await this.clock.advance(0);
    for (let waited = 0; !call.bytes && waited < 10_000; waited += 10) await this.clock.advance(10);
    await settle();
    return { ...call.reply, tookMs: call.tookMs, bytes: call.bytes };
  }

  close() {
    this.assembly.resources.commit();
  }
}
