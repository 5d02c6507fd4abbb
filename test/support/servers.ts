import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import dnsPacket from 'dns-packet';
import { afterAll, onTestFinished } from 'vitest';
import { ask, framed, freeAddress, get, metric, onFrames, splitAddress } from '../../scripts/lab/client.js';
import { Lab, listeningOnlyOn } from '../../scripts/lab/lab.js';
import { always, isProbe, replyTo } from './replies.js';

/** A lab that ends with the present test. A concurrent test must pass the hook from its own context. */
export function testLab(whenFinished = onTestFinished) {
  const lab = new Lab();
  whenFinished(() => lab.close());
  return lab;
}

/** A lab that ends with the present file or group. */
export function sharedLab() {
  const lab = new Lab();
  afterAll(() => lab.close());
  return lab;
}

/** Adds each server that this host starts from now on to the list, so that a hook can end them after a failed test. */
export function recordLaunches(host, servers) {
  const launch = host.launch.bind(host);
  host.launch = (...args) => {
    servers.push(launch(...args));
    return servers.at(-1);
  };
}

/**
 * An upstream on real sockets. `behave(query, { protocol, send, socket })` returns a reply's parts, or nothing.
 * Health checks, loop probes and subscriptions are dealt with here, and are not in `asked`.
 */
export async function mockUpstream(lab, behave = always('192.0.2.1'), { address, makeServer = createServer } = {}) {
  const mock = { address: address ?? (await freeAddress()), behave, asked: [], connections: [], subscriptions: 0 };
  const { host, port } = splitAddress(mock.address);
  const handle = async (bytes, context) => {
    const query = dnsPacket.decode(bytes);
    const [question] = query.questions;
    if (!question) mock.subscriptions++;
    if (!question || isProbe(question)) return context.send(replyTo(query, { rcode: question ? 'REFUSED' : 'NOTIMP' }));
    mock.asked.push({ ...question, id: query.id, ...context });
    const parts = await mock.behave(query, context);
    if (parts) context.send(replyTo(query, parts));
  };
  const udp = createSocket('udp4').on('message', (bytes, from) =>
    handle(bytes, { protocol: 'udp', port: from.port, send: (reply) => udp.send(reply, from.port, from.address) }),
  );
  const tcp = makeServer((socket) => {
    mock.connections.push(socket.on('error', () => {}));
    onFrames(socket, (bytes) =>
      handle(bytes, { protocol: 'tcp', socket, send: (reply) => socket.write(framed(reply)) }),
    );
  });
  await Promise.all([once(udp.bind(port, host), 'listening'), once(tcp.listen(port, host), 'listening')]);
  lab.defer(() => {
    udp.removeAllListeners('message').close();
    tcp.close();
    for (const socket of mock.connections) socket.destroy();
  });
  return mock;
}

async function serve(lab, listenFlags, args, options) {
  const [dns, http] = [options.dns ?? (await freeAddress()), await freeAddress()];
  const server = await lab.serve([...listenFlags(dns), '--metrics-listen', http, ...args], options);
  return Object.assign(server, {
    dns,
    http,
    query: (...question) => ask(dns, ...question),
    metric: (...series) => metric(http, ...series),
    ready: async () => (await get(`http://${http}/ready`)).status === 200,
  });
}

/** An agent on loopback. The arguments must name its upstreams. */
export function startAgent(lab, args, options = {}) {
  return serve(lab, (dns) => ['agent', ...listeningOnlyOn(dns)], args, options);
}

export function startResolver(lab, args, options = {}) {
  return serve(lab, (dns) => ['resolver', '--listen', dns], args, options);
}

export const through = ({ address }) => ['--upstream', address, '--cluster-dns', address];
export const rootZone = (settings) => ({
  mode: 'Required',
  kubeDNSOverrides: { '.': { forwardDestination: settings.forwardTo ? undefined : 'VnetDNS', ...settings } },
});
