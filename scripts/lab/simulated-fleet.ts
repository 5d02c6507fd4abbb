// An imitated API server that lists objects and serves `exec` and logs, for more nodes and more faults than a real cluster has here.

import type { ChildProcess, ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import { dirname, join } from 'node:path';
import { type WebSocket, WebSocketServer } from 'ws';
import { BIN } from '../setup.mjs';
import { collectionOf, pathOf } from './api-server.js';
import { makeCertificate } from './certificate.js';
import { freeAddress, splitAddress } from './client.js';
import type { Lab } from './lab.js';
import type { KubernetesObject } from './objects.js';
import { spawnGroup } from './process-group.js';

/** One command in a pod. */
export interface Session {
  readonly pod: string;
  readonly command: string[];
  readonly holdsStdin: boolean;
  readonly socket: WebSocket;
  stdout(text: string | Buffer): void;
  stderr(text: string | Buffer): void;
  exit(code: number): void;
  /** Ends the session as a runtime does that cannot start the command. */
  fail(message: string): void;
}

export interface SimulatedFleet {
  readonly kubeconfig: string;
  objects: KubernetesObject[];
  /** Returns the HTTP status and message with which to refuse a request, if it is to be refused. */
  refuse(path: string): [status: number, message: string] | undefined;
  exec(session: Session): void;
  /** Returns the whole log of a pod. */
  log(pod: string): string;
}

export function agentPod(node: string, namespace = 'kube-system') {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: `agent-${node}`, namespace, labels: { 'k8s-app': 'node-local-dns' } },
    spec: { nodeName: node, hostNetwork: true, containers: [{ name: 'agent' }] },
    status: {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: 'True' }],
      containerStatuses: [{ name: 'agent', state: { running: {} } }],
    },
  };
}

export function nodeObject(name: string, ready = true) {
  const status = { conditions: [{ type: 'Ready', status: ready ? 'True' : 'Unknown' }] };
  return { apiVersion: 'v1', kind: 'Node', metadata: { name }, status };
}

/** Runs a session's command on this machine. As with containerd, the end of the session closes its input, and no more. */
export function runHere(lab: Lab, session: Session, stateDir: string, bin = BIN): ChildProcess {
  const directory = lab.directory();
  const launcher = `#!/bin/sh\nexec '${process.execPath}' '${bin}' "$@"\n`;
  writeFileSync(join(directory, 'neardns'), launcher, { mode: 0o755 });
  const [program, ...args] = session.command;
  const { leader, end } = spawnGroup([program.replace(/^\/app\//, `${join(bin, '../../..')}/`), ...args], 'pipe', {
    env: { PATH: `${directory}:${dirname(process.execPath)}:/usr/bin:/bin`, NEARDNS_STATE_DIR: stateDir },
  });
  const child = leader as ChildProcessWithoutNullStreams;
  lab.defer(end);
  child.stdout.on('data', session.stdout);
  child.stderr.on('data', session.stderr);
  child.on('error', ({ message }) => session.fail(message)).on('close', (code) => session.exit(code ?? 137));
  const passOn = (message: Buffer) => child.stdin.write(message.subarray(1));
  child.stdin.on('error', () => undefined);
  if (session.holdsStdin) session.socket.on('message', passOn).on('close', () => child.stdin.end());
  else child.stdin.end();
  return child;
}

function sessionOf({ pathname, searchParams }: URL, socket: WebSocket): Session {
  const send = (stream: number, data: string | Buffer) =>
    socket.send(Buffer.concat([Buffer.of(stream), Buffer.from(data)]));
  const end = (status: object) => {
    send(3, JSON.stringify(status));
    socket.close();
  };
  const exitStatus = (code: number) => ({
    status: 'Failure',
    details: { causes: [{ reason: 'ExitCode', message: `${code}` }] },
  });
  return {
    pod: pathname.split('/')[6],
    command: searchParams.getAll('command'),
    holdsStdin: searchParams.get('stdin') === 'true',
    socket,
    stdout: (text) => send(1, text),
    stderr: (text) => send(2, text),
    exit: (code) => end(code === 0 ? { status: 'Success' } : exitStatus(code)),
    fail: (message) => end({ status: 'Failure', message }),
  };
}

/** Selectors may only ask for equality. */
function isListed(object: KubernetesObject, { pathname, searchParams }: URL): boolean {
  const collection = collectionOf(object);
  const matches = (parameter: string, read: (key: string) => unknown) =>
    (searchParams.get(parameter)?.split(',') ?? []).every((term) => read(term.split('=')[0]) === term.split('=')[1]);
  return (
    [collection, collection.replace(/\/namespaces\/[^/]+(?=\/)/, '')].includes(pathname) &&
    matches('labelSelector', (key) => object.metadata.labels?.[key]) &&
    matches('fieldSelector', (path) => path.split('.').reduce<unknown>((value, key) => Object(value)[key], object))
  );
}

function read(objects: KubernetesObject[], url: URL): object | undefined {
  const { pathname, searchParams } = url;
  if (!searchParams.has('limit')) return objects.find((object) => pathOf(object) === pathname);
  const all = objects.filter((object) => isListed(object, url));
  const first = Number(searchParams.get('continue'));
  const end = first + Number(searchParams.get('limit'));
  const metadata = { resourceVersion: '1', continue: end < all.length ? String(end) : undefined };
  return { metadata, items: all.slice(first, end) };
}

export async function startSimulatedFleet(lab: Lab, objects: KubernetesObject[]): Promise<SimulatedFleet> {
  const address = await freeAddress();
  const directory = lab.directory();
  const [key, certificate] = await makeCertificate(lab, directory, 'lab', `IP:${splitAddress(address).host}`);
  const fleet: SimulatedFleet = {
    kubeconfig: lab.file(join(directory, 'kubeconfig'), {
      clusters: [{ name: 'lab', cluster: { server: `https://${address}`, 'certificate-authority': certificate } }],
      users: [{ name: 'lab', user: { token: 'lab' } }],
      contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
      'current-context': 'lab',
    }),
    objects,
    refuse: () => undefined,
    exec: (session) => session.fail('no command is imitated'),
    log: () => '',
  };
  const urlOf = (request: IncomingMessage) => new URL(request.url ?? '', 'https://api');
  const server = createServer({ key: readFileSync(key), cert: readFileSync(certificate) }, (request, response) => {
    const url = urlOf(request);
    const isLog = url.pathname.endsWith('/log');
    const found = isLog || read(fleet.objects, url);
    const [status, message] = fleet.refuse(url.pathname) ?? [found ? 200 : 404, 'not found'];
    if (isLog && status === 200) response.end(fleet.log(url.pathname.split('/')[6]));
    else response.writeHead(status).end(JSON.stringify(status === 200 ? found : { message }));
  });
  const upgrader = new WebSocketServer({ noServer: true });
  const sessions = new Set<WebSocket>();
  server.on('upgrade', (request, socket, head) => {
    const url = urlOf(request);
    const [status, message] = fleet.refuse(url.pathname) ?? [];
    socket.on('error', () => undefined);
    if (status) socket.end(`HTTP/1.1 ${status} Refused\r\n\r\n${JSON.stringify({ message })}`);
    else
      upgrader.handleUpgrade(request, socket, head, (client) => {
        sessions.add(client.on('error', () => undefined).on('close', () => sessions.delete(client)));
        fleet.exec(sessionOf(url, client));
      });
  });
  await once(server.listen(splitAddress(address)), 'listening');
  lab.defer(() => {
    for (const session of sessions) session.terminate();
    server.close().closeAllConnections();
  });
  return fleet;
}
