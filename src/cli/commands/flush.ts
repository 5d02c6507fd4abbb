import { askAgent } from '../../admin/client.js';
import { plural } from '../../base/text.js';
import { type FlagsOf, readValue } from '../flags.js';
import { printJson, printLines } from '../output.js';
import { asksCluster } from '../scope.js';
import { stateDirOf } from '../state-dir.js';
import * as read from '../values.js';

export async function run(flags: FlagsOf<'flush'>, argument: string): Promise<number> {
  // `*.example.com` is how people write a zone.
  const name = argument === '' ? '.' : readValue(read.name, argument.replace(/^\*\./, ''), 'NAME');
  const below = flags.zone === true || argument === '' || argument.startsWith('*.');
  if (asksCluster(flags)) return (await import('../fleet/flush.js')).run(flags, name, below);
  const removed = await askAgent<number>({ stateDir: stateDirOf(flags) }, { command: 'flush', name, below });
  const hint = removed === 0 && !below ? ' To drop the names below it too, add --zone.' : '';
  if (flags.json) printJson({ removed });
  else printLines([`Dropped ${plural(removed, 'entry', 'entries')}.${hint}`]);
  return 0;
}
