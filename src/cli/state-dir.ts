import { tmpdir } from 'node:os';
import { isAbsolute, join } from 'node:path';

export function stateDirOf({ stateDir }: { readonly stateDir?: string }): string {
  if (stateDir !== undefined) return stateDir;
  const user = process.getuid?.();
  if (user === 0) return '/var/lib/neardns';
  const { XDG_STATE_HOME: state, HOME: home } = process.env;
  if (state && isAbsolute(state)) return join(state, 'neardns');
  return home ? join(home, '.local', 'state', 'neardns') : join(tmpdir(), `neardns-${user}`);
}
