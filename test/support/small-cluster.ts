import fc from 'fast-check';
import { externalName, namespace, pod, service, slice } from '../../scripts/lab/objects.js';
import { slim } from '../../src/cluster/slim.js';

// So few names and addresses that random events keep running into each other.

const id = fc.constantFrom('a/x', 'a/y', 'b/x');
const address = fc.constantFrom('10.0.0.1', '10.0.0.2', '10.0.0.3');
const endpoint = fc.tuple(fc.constantFrom('', 'p='), address).map((parts) => parts.join(''));

const object = fc.oneof(
  fc.constantFrom('a', 'b').map((name) => namespace(name)),
  fc.tuple(id, fc.oneof(address, fc.constantFrom('None', 'None', 'malformed'))).map((args) => service(...args)),
  id.map((name) => externalName(name, 'x.b.svc.cluster.local')),
  fc.tuple(id, fc.array(endpoint, { maxLength: 3 }), fc.constantFrom('1', '2')).map((args) => slice(...args)),
  // A slice may also move to another Service.
  fc
    .tuple(id, endpoint)
    .map(([name, one]) => ({ ...slice(name, [one]), metadata: { ...slice(name, []).metadata, name: 'moving' } })),
  fc.tuple(id, address).map((args) => pod(...args)),
);

export const clusterEvent = fc.record({ object, deleted: fc.nat(3).map((n) => n === 0) });

export const QUESTIONS = [
  ...['x.a.svc', 'y.a.svc', 'x.b.svc', 'p.x.a.svc', 'b.svc', 'www.example.a.svc', '10-0-0-1.a.pod'].map((name) => [
    `${name}.cluster.local`,
    'A',
  ]),
  ['_http._tcp.x.a.svc.cluster.local', 'SRV'],
  ['1.0.0.10.in-addr.arpa', 'PTR'],
];

export function applyEvent(store, { object: value, deleted }) {
  const { key, object: slimmed } = slim(value.kind, value, {
    labels: [],
    namespaceLabels: [{ key: 'tier' }],
    endpointPodNames: false,
  });
  store.set(value.kind, key, deleted ? undefined : slimmed);
}

/** A reply without what may differ between two right ones: order and TTLs. */
export const essence = ({ rcode, answer, additional }) => [
  rcode,
  ...[...answer, ...additional].map((record) => record.replace(/ \d+ IN/, '')).sort(),
];
