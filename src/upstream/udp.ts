import { unpredictable16 } from '../base/random.js';
import type { Cell } from '../telemetry/metrics.js';
import { Flag } from '../wire/protocol.js';
import { encodeRequest, readReply } from '../wire/request.js';
import type { SendDatagram } from './datagrams.js';
import { NEEDS_TCP, type Transport } from './transport.js';

/** Each query has an ID and a source port of its own (RFC 5452). `ignored` counts replies that do not match. */
export function udpTransport(sendDatagram: SendDatagram, ignored: Cell): Transport {
  return {
    send(request, done) {
      const id = unpredictable16();
      const cancel = sendDatagram(encodeRequest(request, id), (received) => {
        const reply = typeof received === 'string' ? readReply(received, request, id) : received;
        if (reply === 'foreign') {
          ignored.value++;
          return;
        }
        cancel();
        const cutOff = reply === 'damaged' || (!(reply instanceof Error) && reply.flags & Flag.TC);
        done(cutOff ? NEEDS_TCP : reply);
      });
      return cancel;
    },
    close() {},
  };
}
