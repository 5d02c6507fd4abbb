import { lstatSync, openSync, readdirSync, readlinkSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join, resolve } from 'node:path';
import { fingerprint } from '../base/digest.js';
import { ADMIN_SOCKET } from '../base/state-files.js';

// Every server has a socket of its own in the state directory, which the pods of a rolling update share.

const MAX_SOCKET_PATH_BYTES = 100;

/** Each container has a PID namespace of its own, whose number tells its sockets from another's. */
function containerId(): string {
  try {
    return Number(/\d+/.exec(readlinkSync('/proc/self/ns/pid'))).toString(36);
  } catch {
    return '0';
  }
}

const shortcuts = new Map<string, string>();

/** A socket's path is limited to about 100 bytes. A longer directory is reached through a descriptor. */
function socketPath(directory: string, name: string): string {
  const path = join(directory, name);
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES || process.platform !== 'linux') return path;
  const shortcut = shortcuts.get(directory) ?? `/proc/self/fd/${openSync(directory, 'r')}`;
  shortcuts.set(directory, shortcut);
  return join(shortcut, name);
}

/**
 * The socket goes here if the state directory cannot be written. Every container has a writable /dev/shm, even with a
 * read-only root. The name keeps apart the servers of different users and state directories.
 */
export function spareDirectory(stateDir: string): string {
  return `/dev/shm/neardns-${process.getuid?.()}-${fingerprint(resolve(stateDir)).slice(0, 12)}`;
}

/** Anyone can create a name in /dev/shm, so a directory there counts only if it is this user's alone. */
export function isPrivate(directory: string): boolean {
  const info = lstatSync(directory, { throwIfNoEntry: false });
  return info?.isDirectory() === true && info.uid === process.getuid?.() && (info.mode & 0o077) === 0;
}

export function newSocketPath(directory: string, startedAt: number): string {
  const time = startedAt.toString(36).padStart(8, '0');
  return socketPath(directory, `admin-${containerId()}-${time}${process.pid.toString(36)}.sock`);
}

/** Lists this container's sockets first, and newer ones before older. Throws if the directory cannot be read. */
export function findSockets(directory: string): { path: string; own: boolean }[] {
  const own = containerId();
  return readdirSync(directory)
    .flatMap((name) => {
      const [, container, started] = ADMIN_SOCKET.exec(name) ?? [];
      return container ? [{ path: socketPath(directory, name), own: container === own, started }] : [];
    })
    .sort((a, b) => Number(b.own) - Number(a.own) || (a.started < b.started ? 1 : -1));
}

export function connectTo(path: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const socket = connect(path, () => resolve(socket)).on('error', reject);
  });
}
