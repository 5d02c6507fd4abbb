import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { agentPod } from '../../scripts/lab/simulated-fleet.js';
import { findSilentServers } from '../../src/admin/silent-servers.js';
import { statusLines } from '../../src/cli/status-lines.js';
import { builtInAgentFile } from '../../src/config/defaults.js';
import { toAgents } from '../../src/fleet/agents.js';
import { waitForConfiguration } from '../../src/fleet/wait.js';
import { filtering } from '../support/filters.js';
import { CLUSTER_FILE, repoPath } from '../support/fixtures.js';
import { startDaemon } from '../support/running.js';
import { testLab } from '../support/servers.js';
import { at } from '../support/world.js';

const COREFILE = `.:53 {
import *.override
kubernetes cluster.local in-addr.arpa
forward lab.example 10.0.0.3
forward . /etc/resolv.conf
cache 20
}
corp.example:53 {
forward . 10.0.0.2
}`;
const ON_A_NODE = { noHostSetup: false, nodeListen: at('169.254.10.10'), clusterListen: at('169.254.10.11') };

async function start({ mode = 'Required', follows, flags, ...options }) {
  const lab = testLab();
  lab.file('config', { ...builtInAgentFile('cluster.local.'), mode });
  const clusterCorefile = follows && lab.file(join(lab.directory(), 'Corefile'), COREFILE);
  const world = await startDaemon(lab.root, { ...options, flags: { clusterCorefile, lameduck: 0, ...flags } });
  onTestFinished(world.stop);
  return world;
}

/** The rows of the printed tables of zones, each with its listeners and without the cache's column. */
function zoneRows(status) {
  const tables = statusLines(status)
    .join('\n')
    .matchAll(/^Zones on (.*)\n((?: .*\n?)*)/gm);
  return [...tables].flatMap(([, listeners, rows]) =>
    rows
      .trim()
      .split('\n')
      .map((row) => [listeners, ...row.trim().split(/ {2,}/).slice(0, 2)].join(' | ')),
  );
}

describe('status describes what is served', () => {
  test('with the embedded engine, and without the node listener', async () => {
    const { daemon } = await start({ flags: { records: CLUSTER_FILE, nodeListen: [] } });
    expect(zoneRows(daemon.status())).toEqual([
      "127.0.0.11:53 | . | the node's upstreams",
      '127.0.0.11:53 | cluster.local. | cluster records',
      '127.0.0.11:53 | health-check.localdns.local. | answered here',
      "127.0.0.11:53 | in-addr.arpa. | cluster records, then the node's upstreams",
      "127.0.0.11:53 | ip6.arpa. | cluster records, then the node's upstreams",
    ]);
  });

  test('on a resolver that follows a Corefile', async () => {
    const { daemon } = await start({
      role: 'resolver',
      follows: true,
      flags: { config: undefined, records: CLUSTER_FILE },
    });
    expect(zoneRows(daemon.status())).toEqual(
      expect.arrayContaining([
        "127.0.0.11:53 | . | cluster records, then lab.example. to 10.0.0.3:53, then the node's upstreams",
        '127.0.0.11:53 | corp.example. | 10.0.0.2:53',
        '127.0.0.11:53 | cluster.local. | cluster records',
      ]),
    );
  });

  test('on an agent that follows a Corefile', async () => {
    const { daemon } = await start({ follows: true });
    expect(zoneRows(daemon.status())).toContain('127.0.0.11:53 | . (followed names) | cluster DNS');
  });

  test.each(['Preferred', 'Disabled'])('in the mode %s, which only relays', async (mode) => {
    const status = (await start({ mode, follows: true, flags: ON_A_NODE })).daemon.status();
    expect(zoneRows(status)).toEqual([
      "169.254.10.10:53 | . | the node's upstreams",
      '169.254.10.11:53 | . | cluster DNS',
    ]);
    expect(status).toMatchObject({
      configuration: { mode },
      listeners: [{ zones: ['.'] }, { zones: ['.'] }],
      zones: [{ cache: undefined }, { cache: undefined }],
      routes: [],
    });
  });

  test.each([
    ['the mode is Disabled and there are no rules', { mode: 'Disabled' }],
    [
      "another program holds the relays' port",
      { mode: 'Preferred', flags: ON_A_NODE, prepare: (world) => world.takenPorts.push(53) },
    ],
  ])('and lists no listener where %s', async (_, options) => {
    const status = (await start(options)).daemon.status();
    expect([status.listeners, zoneRows(status)]).toEqual([[], []]);
  });
});

describe('docs/json-output.md', () => {
  const read = (path) => readFileSync(repoPath(path), 'utf8');
  const quoted = (text) => [...text.matchAll(/`([^`]+)`/g)].map(([, word]) => word);
  const rowsUnder = (title) =>
    [
      ...read('docs/json-output.md')
        .split(`## ${title}\n`)[1]
        .split('\n## ')[0]
        .matchAll(/^\| (`.*)\|$/gm),
    ].map(([, row]) => row.split('|'));
  const sorted = (paths) => [...new Set(paths.map((path) => path.replaceAll('[]', '')))].sort();
  const documented = (title) =>
    sorted(
      rowsUnder(title).flatMap(([names, , fields]) =>
        quoted(names).flatMap((name) => [name, ...quoted(fields).map((field) => `${name}.${field}`)]),
      ),
    );
  /** A field that holds undefined counts too, since another state would print it. */
  function pathsOf(value, prefix = '') {
    if (Array.isArray(value)) return value.flatMap((item) => pathsOf(item, prefix));
    if (typeof value !== 'object') return [];
    return Object.entries(value).flatMap(([key, inner]) => [prefix + key, ...pathsOf(inner, `${prefix}${key}.`)]);
  }

  /** Between them these agents fill every list. The internal objects have a field that must not come through. */
  async function statuses() {
    const leak = { internal: true };
    const fallbacks = [{ address: '10.0.0.1:53', selfTest: 'ok', ...leak }];
    const host = { ...leak, missingFeatures: [leak], listeners: [{ ...leak, fallbacks }] };
    const following = await start({ follows: true, flags: ON_A_NODE });
    following.host.status = () => host;
    Object.assign(following.io, leak);
    Object.defineProperty(following.applier, 'clusterDns', { value: [{ address: '10.96.0.10', port: 53, ...leak }] });
    await following.ask('www.example', 'A', { listener: '169.254.10.11:53' });
    const embedded = await start({ flags: { records: CLUSTER_FILE, cniCache: '/nonexistent' } });
    const filtered = await filtering([{ name: 'sandboxes', namespaces: ['sandbox-*'], allow: [] }]);
    return [following.daemon.status(), embedded.daemon.status(), filtered.status()];
  }

  /** The command adds this field to what the agents tell it. */
  async function silentServers(status) {
    const routes = [{ zones: ['corp.example.'], from: 'Corefile:1', servers: ['10.0.0.9:53'] }];
    return { silentServers: await findSilentServers({ ...status, routes }, async () => ({})) };
  }

  test('names exactly the fields of a status', async () => {
    const all = await statuses();
    expect(sorted(pathsOf([all, await silentServers(all[0])]))).toEqual(documented('`status`'));
  });

  test("names exactly the fields of a cluster's status", async () => {
    const [status] = await statuses();
    const pods = ['new', 'old'].map((node) => agentPod(node));
    pods[0].metadata.labels['neardns-pool'] = 'canary';
    const fleet = {
      options: {},
      pods: async () => toAgents(pods),
      need: (_, found) => found,
      request: async ({ node }) => (node === 'old' ? { version: '0.1.0' } : status),
      reader: { list: async (path) => (path.endsWith('/pods') ? pods : Promise.reject(new Error('no nodes'))) },
    };
    const paths = pathsOf([await waitForConfiguration(fleet, 0, () => {}), await silentServers(status)]);
    expect(sorted(paths.filter((path) => !/^(nodes\.status|resolvers\.\w+)\./.test(path)))).toEqual(
      documented('`status --all-nodes`'),
    );
  });

  test('names exactly the error codes', () => {
    const [, union] = /type ErrorCode =([^;]+);/.exec(read('src/base/errors.ts'));
    expect(rowsUnder('Errors').flatMap(([code]) => quoted(code))).toEqual(union.match(/[a-z-]+/g));
  });

  test('describes types that borrow no internal one', () => {
    expect(read('src/admin/status.ts').match(/^import .*/gm)).toEqual([
      "import type { ErrorCode } from '../base/errors.js';",
    ]);
  });
});
