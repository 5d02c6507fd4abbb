import fc from 'fast-check';
import { list, service } from '../../scripts/lab/objects.js';
import { a, soa } from './replies.js';

// The choices are few, so that random configurations keep sharing some resources and replacing others.

const maybe = (...choices) => fc.constantFrom('', ...choices);
const rarely = (...choices) => fc.oneof({ weight: 11, arbitrary: fc.constant('') }, fc.constantFrom(...choices));

const block = (hasRecords) =>
  fc.tuple(
    fc.constantFrom(
      'bind 169.254.10.11',
      'bind 169.254.10.11',
      'bind 169.254.10.12',
      'bind 169.254.10.11 169.254.10.12',
    ),
    maybe('cache', 'cache', 'cache 20', 'cache 30 a.example b.example'),
    maybe('log', 'errors', 'prometheus localhost:9153', 'prometheus :9153', 'health :8080'),
    maybe('hosts HOSTS {\nfallthrough\n}', 'hosts /dev/null {\n10.1.1.1 db.a.example\nfallthrough\n}'),
    maybe(
      'template IN A alias.b.example {\nanswer "{{ .Name }} 60 IN CNAME db.a.example"\n}',
      'rewrite name www.b.example db.a.example',
      'loop',
    ),
    hasRecords ? maybe('kubernetes cluster.local', 'kubernetes cluster.local {\nttl 20\n}') : fc.constant(''),
    fc.constantFrom(
      'forward . 10.0.0.1',
      'forward . 10.0.0.2',
      'forward . 10.0.0.1 {\nmax_concurrent 50\nforce_tcp\n}',
      'forward . 10.0.0.1\nforward . 10.0.0.2',
      'forward . 10.0.0.1 {\nnext NXDOMAIN\n}\nforward . 10.0.0.2',
      'forward . NAMESERVERS',
    ),
    rarely('bind eth9', 'nonsense', 'forward c.example tls://10.0.0.3 {\ntls HOSTS\n}'),
  );

const corefile = (hasRecords) =>
  fc
    .tuple(
      fc.constantFrom(
        ['.'],
        ['.', 'a.example'],
        ['.', 'cluster.local'],
        ['a.example b.example', '.'],
        ['.', 'b.example:7000'],
      ),
      fc.array(block(hasRecords), { minLength: 2, maxLength: 2 }),
    )
    .map(([keys, blocks]) => keys.map((key, index) => `${key} {\n${blocks[index].join('\n')}\n}\n`).join(''));

const json = fc
  .tuple(
    fc.constantFrom('Required', 'Required', 'Disabled'),
    fc.constantFrom({}, { forwardTo: '10.0.0.2' }, { hosts: { 'db.a.example': '10.1.1.2' } }, { maxConcurrent: 9 }),
  )
  .map(([mode, zone]) => JSON.stringify({ mode, kubeDNSOverrides: { 'a.example': zone } }));

export const configText = ({ role, hasRecords }) =>
  role === 'agent' ? fc.oneof({ weight: 4, arbitrary: corefile(hasRecords) }, json) : corefile(hasRecords);

export const hostsText = fc.constantFrom(
  '',
  '10.2.2.1 db.a.example\n',
  '10.2.2.2 db.a.example web.a.svc.cluster.local\n',
);
export const nameserversText = fc.constantFrom('nameserver 10.0.1.1\n', 'nameserver 10.0.1.2\nnameserver 10.0.1.1\n');
export const RECORDS = list([service('a/web', '10.96.1.1')]);
export const NAMES = ['db.a.example', 'nx.a.example', 'www.b.example', 'alias.b.example', 'web.a.svc.cluster.local'];

/** Each server has a view of its own, so an answer shows where it came from. The node's nameservers share theirs. */
export function giveViews(world) {
  world.takenPorts = [7000];
  const views = { '10.0.0.1': 1, '10.0.0.2': 2, '10.0.1.1': 3, '10.0.1.2': 3, '10.96.0.10': 4 };
  for (const [address, view] of Object.entries(views)) {
    world.upstreams[address] = ({ questions: [{ name }] }) =>
      name.startsWith('nx.') && view === 1
        ? { rcode: 'NXDOMAIN', authorities: [soa(600)] }
        : { answers: [a(name, `192.0.2.${view}`, 600)] };
  }
}
