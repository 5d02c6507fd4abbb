// Simulated agents: each subscribes and reads. They run in a process of their own.
import { connect } from 'node:net';
import { encodeSubscribe } from '../../dist/wire/push.js';
import { framed, splitAddress } from '../lab/client.mjs';
import { sleep } from '../lab/lab.mjs';

export async function subscribe(server, count, seconds) {
  const { host, port } = splitAddress(server);
  const greeting = framed(Buffer.from(encodeSubscribe(1, 'cluster.local.'), 'latin1'));
  const buffer = Buffer.alloc(65536);
  const totals = { bytes: 0, dropped: 0, snapshotBytes: 0 };
  const onread = {
    buffer,
    callback(length) {
      totals.bytes += length;
    },
  };
  for (let index = 0; index < count; index++) {
    connect({ host, port, onread })
      .on('error', () => {})
      .on('close', () => totals.dropped++)
      .write(greeting);
    if (index % 10 === 0) await sleep(10);
  }
  await sleep(500);
  totals.snapshotBytes = totals.bytes / count;
  await sleep(seconds * 1000);
  return totals;
}
