import { makeAnswer } from '../wire/answer.js';
import { isValidName, under } from '../wire/name.js';
import { Flag } from '../wire/protocol.js';
import { addressRecord, srvRecord } from '../wire/records.js';
import type { StageDescriptor } from './descriptor.js';
import type { Stage } from './stage.js';

/** Tells the client its own address, port and transport, in the additional section. */
const whoamiStage: Stage = () => (query) => {
  const { address, port, protocol } = query.client;
  const additional = [addressRecord(query.spelledName, 0, address)];
  const srvName = under(query.spelledName, `_${protocol}`);
  if (isValidName(srvName)) additional.push(srvRecord(srvName, 0, { weight: 0, port, target: '.' }));
  return makeAnswer(query.spelledQuestion, Flag.AA, { additional }, 'whoami');
};

export const whoami: StageDescriptor<object> = {
  name: 'whoami',
  plan: (zone) => (zone.whoami ? [{}] : []),
  // The stage comes after the cluster's records, so it sees only the names that they pass on.
  mayAnswerIn: () => false,
  build: () => whoamiStage,
};
