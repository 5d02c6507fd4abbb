import { describe, encodeQuery } from '../../scripts/lab/client.js';
import { agentSettings, resolverSettings } from '../../src/cli/settings.js';
import { parseConfig } from '../../src/config/load.js';
import { realSources } from '../../src/config/sources.js';
import { Applier } from '../../src/daemon/apply.js';
import { readFacts } from '../../src/daemon/facts.js';
import { compile } from '../../src/plan/compile.js';
import { requireServable } from '../../src/plan/plan.js';
import { Responder } from '../../src/server/responder.js';
import { KnownClient, parseQuery } from '../../src/wire/query.js';
import { RENDER_ROOM_BYTES } from '../../src/wire/render.js';
import { FakeClock, settle } from './fake-clock.js';
import { FakePlatform } from './fake-platform.js';
import { testRuntime } from './runtime.js';

export const at = (address) => [{ address, port: 53 }];
const buffer = Buffer.alloc(RENDER_ROOM_BYTES);

/** The product's own plan and transaction, with only the network and the clock replaced. */
export class World extends FakePlatform {
  constructor({ role = 'agent', flags, clock = new FakeClock(), dial } = {}) {
    super(clock, { dial, hasHost: flags?.noHostSetup === false });
    this.runtime = testRuntime(clock);
    // A trial waits for this clock, which a test that awaits a reload does not move. trial.test.ts turns trials on.
    const common = { upstream: at('10.0.0.1'), noTrial: true, ...flags };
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
    await this.serve(loaded.config);
  }

  async serve(config) {
    this.applier ??= new Applier(this.settings, this, this.runtime);
    const facts = await readFacts(config, this.settings);
    await this.applier.apply(requireServable(await compile(config, this.settings, facts)));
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
    const { router } = this.sockets.get(listener).content;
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
    return this.applier.resources.transact(async () => {});
  }
}
