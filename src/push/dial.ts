import type { Endpoint } from '../base/address.js';
import { connectTcp } from '../transport/connect.js';
import { FrameReader, frame } from '../wire/framing.js';
import type { Dial } from './subscription.js';

/** Dials the present servers in turn, over TCP. There must always be one. */
export function tcpDial(present: () => readonly Endpoint[]): Dial {
  let turn = 0;
  return (greeting, onMessage, onClose) => {
    const servers = present();
    const socket = connectTcp(servers[turn++ % servers.length]);
    const reader = new FrameReader();
    socket.write(frame(greeting), 'latin1');
    socket.on('data', (chunk: Buffer) => {
      for (reader.push(chunk); !socket.destroyed && reader.next(); ) onMessage(reader.bytes());
    });
    socket.on('error', () => socket.destroy());
    socket.on('close', onClose);
    return () => socket.off('close', onClose).destroy();
  };
}
