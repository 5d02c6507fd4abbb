import { hostname } from 'node:os';
import type { ChaosConfig } from '../config/model.js';
import type { Resolver } from '../stages/stage.js';
import { failure, makeAnswer } from '../wire/answer.js';
import { Class, Rcode, Type } from '../wire/protocol.js';
import { characterStrings, MAX_STRING_BYTES, record } from '../wire/records.js';

const textOf = (text: string) => characterStrings([Buffer.from(text).toString('latin1', 0, MAX_STRING_BYTES)]);

/** Tells the server's version, authors and host name, in TXT records of the class CH. */
export function chaosResolver({ version, authors }: ChaosConfig): Resolver {
  const texts = new Map([
    ['version.bind.', [version]],
    ['version.server.', [version]],
    ['authors.bind.', authors],
    ['hostname.bind.', [hostname()]],
    ['id.server.', [hostname()]],
  ]);
  return (query) => {
    const found = query.type === Type.TXT && texts.get(query.name);
    if (!found) return failure(Rcode.REFUSED, 'server');
    const answers = found.map((text) => ({
      ...record(query.spelledName, Type.TXT, 0, textOf(text)),
      class: Class.CH,
    }));
    return makeAnswer(query.spelledQuestion, Rcode.NOERROR, { answers }, 'chaos');
  };
}
