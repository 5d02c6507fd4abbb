// An imitated API server. Beside the servers that are measured, a real one leaves no CPU for them at these rates.
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { Kind } from '../../src/cluster/objects.js';
import { SCHEMAS } from '../../src/cluster/schemas.js';
import { MAGIC, PROTOBUF_TYPE, type Schema } from '../../src/kube/protobuf.js';
import { freeAddress, splitAddress } from '../lab/client.js';
import type { Lab } from '../lab/lab.js';
import type { KubernetesObject } from '../lab/objects.js';

export interface MockApi {
  kubeconfig: string;
  /** Tells the open watches of a change. Lists always give the objects that the server began with. */
  change(object: KubernetesObject): void;
  /** Ends every watch with a 410. */
  forceRelist(): void;
  watchCount(): number;
  close(): void;
}

const pluralOf = ({ kind }: KubernetesObject): string => `${kind.toLowerCase()}s`;

const varint = (value: number): string =>
  value < 128 ? String.fromCharCode(value) : String.fromCharCode((value & 127) | 128) + varint(value >> 7);
const field = (number: number, content: string): string => varint(8 * number + 2) + varint(content.length) + content;

/** Encodes in protobuf the fields that the schema has. All text must be ASCII. */
function encode(message: Record<string, unknown>, schema: Schema): string {
  let bytes = '';
  for (const key in schema) {
    const number = Number(key);
    const [name, type] = schema[number] ?? ['', 'string'];
    for (const value of [message[name] ?? []].flat()) {
      if (type === 'map')
        for (const [label, text] of Object.entries(value))
          bytes += field(number, field(1, label) + field(2, `${text}`));
      else if (type === 'number' || type === 'boolean') bytes += varint(8 * number) + varint(Number(value));
      else bytes += field(number, type === 'string' ? String(value) : encode(Object(value), type));
    }
  }
  return bytes;
}

export async function startMockApi(lab: Lab, objects: KubernetesObject[]): Promise<MockApi> {
  const lists = new Map<string, Buffer[]>(objects.map((object) => [pluralOf(object), []]));
  for (const object of objects)
    lists.get(pluralOf(object))?.push(Buffer.from(field(2, encode(object, SCHEMAS[object.kind as Kind])), 'latin1'));
  const watches = new Map<ServerResponse, string>();
  const send = (watch: ServerResponse, type: string, object: object) =>
    watch.write(`${JSON.stringify({ type, object })}\n`);
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? '', 'http://api');
    const resource = pathname.slice(pathname.lastIndexOf('/') + 1);
    if (searchParams.has('watch')) {
      watches.set(response, resource);
      response.on('close', () => watches.delete(response)).flushHeaders();
      return;
    }
    const all = lists.get(resource) ?? [];
    const first = Number(searchParams.get('continue'));
    // The real server's cache ignores the limit too.
    const end = searchParams.get('resourceVersion') === '0' ? all.length : first + Number(searchParams.get('limit'));
    const metadata = field(1, field(2, '1') + field(3, end < all.length ? String(end) : ''));
    const items = Buffer.concat(all.slice(first, end)).toString('latin1');
    response.writeHead(200, { 'content-type': PROTOBUF_TYPE }).end(MAGIC + field(2, metadata + items), 'latin1');
  });
  const address = await freeAddress();
  await once(server.listen(splitAddress(address)), 'listening');
  const bookmarks = setInterval(() => {
    for (const watch of watches.keys()) send(watch, 'BOOKMARK', {});
  }, 2000);
  return {
    kubeconfig: lab.file('mock-kubeconfig', {
      clusters: [{ name: 'mock', cluster: { server: `http://${address}` } }],
      users: [{ name: 'mock', user: {} }],
      contexts: [{ name: 'mock', context: { cluster: 'mock', user: 'mock' } }],
      'current-context': 'mock',
    }),
    change(object) {
      for (const [watch, resource] of watches) if (resource === pluralOf(object)) send(watch, 'MODIFIED', object);
    },
    forceRelist() {
      for (const watch of watches.keys()) send(watch, 'ERROR', { code: 410, message: 'too old' });
      watches.clear();
    },
    watchCount: () => watches.size,
    close() {
      clearInterval(bookmarks);
      server.close().closeAllConnections();
    },
  };
}
