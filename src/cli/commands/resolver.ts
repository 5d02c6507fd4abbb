import type { FlagsOf } from '../flags.js';
import { resolverSettings } from '../settings.js';
import { startServer } from '../start-server.js';

export function run(flags: FlagsOf<'resolver'>): Promise<number> {
  return startServer(resolverSettings(flags));
}
