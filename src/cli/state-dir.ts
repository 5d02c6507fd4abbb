import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { nodeServiceMayRun } from '../host/presence.js';

const SERVICE_STATE_DIR = '/var/lib/neardns-service';

export function stateDirOf({ stateDir }: { readonly stateDir?: string }): string {
  if (stateDir !== undefined) return stateDir;
  const user = process.getuid?.();
  // The service runs as a user of its own, so it cannot share the DaemonSet's directory.
  if (user === 0) return nodeServiceMayRun() && existsSync(SERVICE_STATE_DIR) ? SERVICE_STATE_DIR : '/var/lib/neardns';
  const { XDG_STATE_HOME: state, HOME: home } = process.env;
  if (state && isAbsolute(state)) return join(state, 'neardns');
  return home ? join(home, '.local', 'state', 'neardns') : join(tmpdir(), `neardns-${user}`);
}
