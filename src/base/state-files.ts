import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';

// The state directory may be shared with other programs, so only files with these names are ours to delete.

type Role = 'agent' | 'resolver';

export const cacheFile = (role: Role): string => `${role}-cache.jsonl`;
export const configurationFile = (role: Role): string => `${role}-configuration.jsonl`;
export const listsFile = (role: Role): string => `${role}-lists.jsonl`;
export const failedTrialsFile = (role: Role): string => `${role}-failed-trials.jsonl`;
export const recordsFile = (digest: string): string => `records-${digest.slice(0, 16)}.jsonl`;
export const CLUSTER_DNS_FILE = 'cluster-dns.jsonl';
export const HISTORY_FILE = 'agent-history.jsonl';
export const AUDIT_FILE = 'agent-audit.jsonl';

/** The first release named its records by twelve digits, or by none. */
export const RECORDS_FILE = /^records(-[\da-f]{12}|-[\da-f]{16})?\.jsonl$/;
/** A file has this ending while it is being written. */
export const TEMPORARY_ENDING = /\.[\da-f]{16}\.tmp$/;
/** The two numbers, in base 36, are the container's, and the start time followed by the process ID. */
export const ADMIN_SOCKET = /^admin-([\da-z]+)-([\da-z]{9,})\.sock$/;

function isStateFile(name: string): boolean {
  const saved = name.replace(TEMPORARY_ENDING, '');
  const ofRoles = (['agent', 'resolver'] as const).flatMap((role) => [
    cacheFile(role),
    configurationFile(role),
    listsFile(role),
    failedTrialsFile(role),
  ]);
  return (
    [...ofRoles, CLUSTER_DNS_FILE, HISTORY_FILE, AUDIT_FILE].includes(saved) ||
    RECORDS_FILE.test(saved) ||
    ADMIN_SOCKET.test(name)
  );
}

export function purgeStateFiles(directory: string): number {
  const names = existsSync(directory) ? readdirSync(directory).filter(isStateFile) : [];
  for (const name of names) rmSync(join(directory, name), { force: true });
  return names.length;
}
