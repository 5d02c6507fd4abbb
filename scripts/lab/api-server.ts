// A real etcd and kube-apiserver, with no controllers, on the loopback of a host.

import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { makeCertificate } from './certificate.js';
import { freeAddress, splitAddress } from './client.js';
import { type Host, messageOf, type Process, until } from './lab.js';
import type { KubernetesObject } from './objects.js';

export interface Access {
  url: string;
  caFile: string;
}

export interface ApiServer {
  access: Access;
  /** The path of a kubeconfig with an administrator's token. */
  kubeconfig: string;
  process: Process;
  /** Writes a kubeconfig with these credentials, and returns its path. */
  kubeconfigFor(user: object, server?: string): string;
  send(method: string, path: string, body?: object): Promise<unknown>;
  create(objects: KubernetesObject[]): Promise<unknown>;
  /** Starts kube-apiserver again, after its process was stopped. */
  start(): Promise<void>;
}

type HttpError = Error & { status?: number };

const TOKEN = 'lab-admin';
/** This also ends idle connections. The API server ends them at 90 s, and a request sent just then would be lost. */
const SILENCE_MS = 30_000;
const agents = new Map<string, Agent>();

/** Sends one request as the administrator. */
export function send(access: Access, method: string, path: string, body?: object): Promise<unknown> {
  if (!agents.has(access.caFile))
    agents.set(access.caFile, new Agent({ keepAlive: true, timeout: SILENCE_MS, ca: readFileSync(access.caFile) }));
  const headers = {
    authorization: `Bearer ${TOKEN}`,
    'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
  };
  return new Promise((resolve, reject) => {
    const options = { method, headers, agent: agents.get(access.caFile), timeout: SILENCE_MS };
    const outgoing = request(access.url + path, options, (response) => {
      text(response).then((reply) => {
        if (Number(response.statusCode) < 300) resolve(reply.startsWith('{') ? JSON.parse(reply) : reply);
        else
          reject(
            Object.assign(new Error(`${method} ${path}: ${response.statusCode} ${reply.slice(0, 400)}`), {
              status: response.statusCode,
            }),
          );
      }, reject);
    });
    outgoing
      .on('timeout', () => outgoing.destroy(new Error('timeout')))
      .on('error', reject)
      .end(body && JSON.stringify(body));
  });
}

const PLURALS: Record<string, string> = { NetworkPolicy: 'networkpolicies', PriorityClass: 'priorityclasses' };

export function collectionOf({ apiVersion, kind, metadata }: KubernetesObject): string {
  const group = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${group}${metadata.namespace ? `/namespaces/${metadata.namespace}` : ''}/${PLURALS[kind] ?? `${kind.toLowerCase()}s`}`;
}

export const pathOf = (object: KubernetesObject): string => `${collectionOf(object)}/${object.metadata.name}`;

const unlessExists = (error: HttpError) => {
  if (error.status !== 409) throw error;
};

async function createOne(access: Access, object: KubernetesObject): Promise<void> {
  const { deletionTimestamp, ...metadata } = object.metadata;
  await send(access, 'POST', collectionOf(object), { ...object, metadata }).catch(async (error) => {
    // The API server makes a few objects itself.
    if (error.status !== 409 && metadata.name !== 'kubernetes') throw error;
    if (object.kind !== 'Namespace' && object.kind !== 'Service') await send(access, 'PATCH', pathOf(object), object);
  });
  if (object.kind === 'Namespace') {
    await send(access, 'POST', `/api/v1/namespaces/${metadata.name}/serviceaccounts`, {
      metadata: { name: 'default' },
    }).catch(unlessExists);
  }
  if (object.status) await send(access, 'PATCH', `${pathOf(object)}/status`, { status: object.status });
  if (deletionTimestamp) await send(access, 'DELETE', pathOf(object));
}

/** Other objects are refused until these exist. */
const CREATED_FIRST = ['Namespace', 'ServiceAccount'];

/** Creates objects with their status. */
export async function create(access: Access, objects: KubernetesObject[]): Promise<void> {
  for (const first of CREATED_FIRST)
    for (const object of objects.filter(({ kind }) => kind === first)) await createOne(access, object);
  const rest = objects.filter(({ kind }) => !CREATED_FIRST.includes(kind)).values();
  const work = async () => {
    for (const object of rest) await createOne(access, object);
  };
  await Promise.all(Array.from({ length: 16 }, work));
}

export async function awaitReady(access: Access): Promise<void> {
  await until(
    'the API server',
    async () =>
      (await send(access, 'GET', '/readyz')) && send(access, 'GET', '/api/v1/namespaces/default/services/kubernetes'),
    240_000,
    100,
  );
}

export async function startApiServer(place: Host, { cpu }: { cpu?: number } = {}): Promise<ApiServer> {
  const { lab } = place;
  const directory = lab.directory();
  const [address, etcdAddress, peerAddress] = [await freeAddress(), await freeAddress(), await freeAddress()];
  const { host, port } = splitAddress(address);
  const [key, certificate] = await makeCertificate(lab, directory, 'lab', `IP:${host}`);
  place.start(
    [
      'etcd',
      '--data-dir',
      join(directory, 'etcd'),
      '--unsafe-no-fsync',
      '--heartbeat-interval',
      20,
      '--election-timeout',
      100,
      '--listen-client-urls',
      `http://${etcdAddress}`,
      '--advertise-client-urls',
      `http://${etcdAddress}`,
      '--listen-peer-urls',
      `http://${peerAddress}`,
    ],
    { cpu },
  );
  const command = [
    'kube-apiserver',
    `--etcd-servers=http://${etcdAddress}`,
    `--bind-address=${host}`,
    `--secure-port=${port}`,
    '--advertise-address=192.0.2.10',
    '--endpoint-reconciler-type=none',
    `--tls-cert-file=${certificate}`,
    `--tls-private-key-file=${key}`,
    `--client-ca-file=${certificate}`,
    '--authorization-mode=RBAC',
    `--token-auth-file=${lab.file(join(directory, 'tokens.csv'), `${TOKEN},admin,1,system:masters\n`)}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${certificate}`,
    `--service-account-signing-key-file=${key}`,
    '--service-cluster-ip-range=10.96.0.0/12,fd00:10:96::/112',
  ];
  const access = { url: `https://${address}`, caFile: certificate };
  const call = <Args extends unknown[]>(work: (access: Access, ...args: Args) => Promise<unknown>, ...args: Args) =>
    place === lab ? work(access, ...args) : place.call('api-server.ts', work.name, access, ...args);
  const kubeconfigFor = (user: object, server = access.url) =>
    lab.file(join(lab.directory(), 'kubeconfig'), {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'lab',
      clusters: [{ name: 'lab', cluster: { server, 'certificate-authority': certificate } }],
      users: [{ name: 'lab', user }],
      contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    });
  async function startProcess(): Promise<Process> {
    const started = place.start(command, { cpu });
    await call(awaitReady).catch((error) => {
      throw new Error(`${messageOf(error)}\n${started.output.slice(-2000)}`);
    });
    return started;
  }
  const api: ApiServer = {
    access,
    kubeconfig: kubeconfigFor({ token: TOKEN }),
    process: await startProcess(),
    kubeconfigFor,
    send: (...args) => call(send, ...args),
    create: (objects) => call(create, objects),
    async start() {
      api.process = await startProcess();
    },
  };
  return api;
}
