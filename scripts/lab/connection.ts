// A TCP client that keeps one connection open while a test changes what is behind the address.
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { ask, describe, encodeQuery, framed, onFrames } from './client.js';

/** Asks on one connection until `stopFile` exists, and once more. Returns the first and the last answer. */
export async function askBeforeAndAfter(server: string, name: string, stopFile: string): Promise<string[][]> {
  const socket = connect(53, server);
  onFrames(socket, (reply) => socket.emit('reply', reply));
  const askOnce = async (): Promise<string[]> => {
    socket.write(framed(encodeQuery(name)));
    const [reply] = await once(socket, 'reply');
    return describe(reply).data;
  };
  const first = await askOnce();
  // The queries in between keep the server from closing an idle connection.
  while (!existsSync(stopFile)) await Promise.all([askOnce(), sleep(500)]);
  return [first, await askOnce()];
}

/** Asks at a steady rate, each time on a connection of its own, until the time is up or `stopFile` exists. */
export async function askOnNewConnections(
  server: string,
  name: string,
  perSecond: number,
  seconds: number,
  stopFile = '',
) {
  const replies: Promise<boolean>[] = [];
  for (const start = performance.now(); replies.length < perSecond * seconds && !existsSync(stopFile); await sleep(2)) {
    const due = Math.min(((performance.now() - start) * perSecond) / 1000, perSecond * seconds);
    while (replies.length < due)
      replies.push(
        ask(server, name, 'A', { tcp: true, timeoutMs: 10_000 }).then(
          ({ data }) => data.length > 0,
          () => false,
        ),
      );
  }
  return { asked: replies.length, answered: (await Promise.all(replies)).filter(Boolean).length };
}
