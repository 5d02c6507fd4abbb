import { dataDigest } from '../../base/digest.js';
import { MISSING_FILE, UnreadableFile } from '../../base/files.js';
import { atOnce, type Steps } from '../../base/slices.js';
import { type FollowedCorefile, readFollowedCorefile } from '../../config/corefile/followed.js';
import { Diagnostics, formatDiagnostic } from '../../config/diagnostics.js';
import type { Facts, FileSnapshot } from '../../config/facts.js';
import { readLocalDns } from '../../config/json/localdns.js';
import type { ZoneConfig } from '../../config/model.js';
import type { Sources } from '../../config/sources.js';
import type { Settings } from '../settings.js';

type Follower = Pick<Settings, 'role' | 'clusterDomain' | 'follow'>;

/** The cluster's Corefile as it was read, with a digest of every file that has been read for it. */
export interface ClusterCorefile extends FollowedCorefile {
  readonly file: string;
  /** These facts add each file that is asked for to the digest. */
  readonly facts: Facts;
  digest(): string;
}

/** Only the resolver keeps copies. It runs these files, so it needs the last good ones after a bad edit. */
function sourcesOf(facts: Facts, { role }: Follower): Sources {
  const request = { keepCopy: role === 'resolver' };
  return {
    read(path) {
      const { text, fault } = facts.file(path, request);
      if (fault !== undefined) throw new UnreadableFile(path, fault);
      return text;
    },
    list: (directory) => facts.list(directory, request),
    exists: (path) => facts.file(path).fault === undefined,
    variable: () => undefined,
  };
}

/** The ConfigMaps are mounted as optional, so a file that is absent is no fault. */
function isMounted(file: string | undefined, facts: Facts, { role }: Follower): file is string {
  if (file === undefined) return false;
  return facts.file(file, { keepCopy: role === 'resolver' }).fault !== MISSING_FILE;
}

export function absentFiles(settings: Follower, facts: Facts): string[] {
  return [settings.follow?.corefile, settings.follow?.agentConfig]
    .filter((file) => file !== undefined && !isMounted(file, facts, settings))
    .map((file) => `there is no ${file} to follow; it is read as soon as it appears`);
}

export const readClusterCorefile = (settings: Follower, facts: Facts): ClusterCorefile | undefined =>
  atOnce(clusterCorefileSteps(settings, facts));

export function* clusterCorefileSteps(settings: Follower, plainFacts: Facts): Steps<ClusterCorefile | undefined> {
  const file = settings.follow?.corefile;
  if (!isMounted(file, plainFacts, settings)) return undefined;
  const read = new Set<FileSnapshot>();
  const facts: Facts = {
    ...plainFacts,
    file(path, request) {
      const snapshot = plainFacts.file(path, request);
      read.add(snapshot);
      return snapshot;
    },
  };
  const options = { clusterDomain: settings.clusterDomain, sources: sourcesOf(facts, settings) };
  return { ...(yield* readFollowedCorefile(file, options)), file, facts, digest: () => dataDigest([...read]) };
}

/** The zones that the agents serve to pods. */
export function* readAgentZones(settings: Follower, facts: Facts): Steps<{ zones: ZoneConfig[]; faults: string[] }> {
  const file = settings.follow?.agentConfig;
  if (!isMounted(file, facts, settings)) return { zones: [], faults: [] };
  const { text, fault } = facts.file(file);
  if (fault !== undefined) return { zones: [], faults: [`cannot read ${file}: ${fault}`] };
  const diagnostics = new Diagnostics();
  const config = yield* readLocalDns(text, file, settings.clusterDomain, diagnostics);
  const faults = diagnostics
    .list()
    .filter(({ severity }) => severity === 'error')
    .map(formatDiagnostic);
  const zones = config?.zones.filter(({ listener, forwards }) => listener === 'cluster' && forwards.length > 0);
  return { zones: faults.length === 0 ? (zones ?? []) : [], faults };
}
