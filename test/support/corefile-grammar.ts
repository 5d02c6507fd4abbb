// A grammar of the Corefiles that clusters have, with what else CoreDNS's pod holds for them. CoreDNS 1.8.4 refuses
// the forms that are marked as newer, so they are compared only where a later CoreDNS comes first on the PATH.
import fc from 'fast-check';
import { SERVERS, SIDECAR } from '../../scripts/lab/differential.js';

const { constantFrom: oneOf } = fc;
const sometimes = (percent, arbitrary) =>
  fc.tuple(fc.nat(99), arbitrary).map(([draw, text]) => (draw < percent ? text : ''));
const rarely = (...texts) => sometimes(12, oneOf(...texts));
const lines = (...parts) => fc.tuple(...parts).map((all) => all.filter(Boolean).join('\n'));
const braced = (head, body) => fc.tuple(head, body).map(([first, rest]) => (rest ? `${first} {\n${rest}\n}` : first));
const newer = (...texts) => sometimes(6, oneOf(...texts));
const mostly = (usual, ...others) =>
  fc.oneof({ arbitrary: oneOf(usual), weight: 3 }, { arbitrary: oneOf(...others), weight: 1 });

const { corp: CORP, other: OTHER } = SERVERS;
const WEB = 'web.demo.svc.cluster.local';
const ZONE_FILE = '@ 60 SOA ns.lab.example. root.lab.example. 1 2 3 4 5\n* 60 A 10.1.0.7\n';

/** Only CoreDNS's pod has these variables. */
const VARIABLES = { CORP: 'corp.example', APPS: 'apps.example', UPSTREAM: OTHER, TTL: '7' };

/** Both pods mount these files. `DIR` stands for the Corefile's directory. */
const SHARED = {
  NodeHosts: '10.1.0.1 node1\n10.1.0.5 registry.example\n',
  'lab.db': ZONE_FILE,
  'shop.conf': `rewrite name shop.example ${WEB}\n`,
};

/** Only CoreDNS's pod mounts these files. */
const PRIVATE = {
  'private/hosts': '10.1.0.9 registry.example www.example old.demo.svc.cluster.local\n',
  'private/lab.db': ZONE_FILE.replace('0.7', '0.8'),
  'private/a.override': `rewrite name www.example ${WEB}\n`,
  'private/a.server': `demo.svc.cluster.local:53 {\nforward . ${OTHER}\n}\n`,
};

const kubernetes = braced(
  mostly(
    'kubernetes cluster.local in-addr.arpa ip6.arpa',
    'kubernetes cluster.local',
    'kubernetes cluster.local 10.96.0.0/16',
    'kubernetes cluster.local {$APPS}',
  ),
  lines(
    oneOf('pods insecure', 'pods insecure', 'pods verified', 'pods disabled', ''),
    oneOf('ttl 30', 'ttl 30', 'ttl 3', 'ttl 120', '', 'ttl {$TTL}'),
    mostly('fallthrough in-addr.arpa ip6.arpa', '', 'fallthrough', 'fallthrough demo.svc.cluster.local'),
    rarely('namespaces demo', 'namespace_labels tier=open', 'labels app=web', 'ignore empty_service'),
  ),
);

const mainForward = braced(
  mostly(
    'forward . /etc/resolv.conf',
    `forward . ${OTHER}`,
    'forward . {$UPSTREAM}',
    `forward . ${SIDECAR}`,
    'forward www.example /etc/resolv.conf',
    `forward corp.example ${CORP}`,
  ),
  lines(
    rarely('max_concurrent 1000', 'prefer_udp', 'policy sequential'),
    rarely('force_tcp', 'except corp.example', 'except {$CORP}', 'tls_servername a.example'),
  ),
);

const forward = lines(
  newer(
    `forward corp.example ${CORP}`,
    'forward lab.example /etc/resolv.conf',
    `forward . ${OTHER} {\nnext NXDOMAIN\n}`,
  ),
  mainForward,
);

const usualCache = oneOf(
  'cache 30',
  'cache 30',
  'cache 10',
  'cache',
  '',
  'cache {$TTL}',
  'cache 20 example',
  'cache 60 {\ndenial 9984 6\nprefetch 2\n}',
  'cache {\nsuccess 9984 20 10\nserve_stale\n}',
);
const cache = fc
  .tuple(newer('cache 30 {\ndisable success corp.example\n}', 'cache 15 {\nkeepttl\nservfail 0\n}'), usualCache)
  .map(([rare, usual]) => rare || usual);

const newerLine = newer(
  'rewrite cname exact db.corp.example. x.lab.example.',
  'rewrite rcode exact nope.example NXDOMAIN REFUSED',
  'rewrite ttl suffix .corp.example 1-4',
  'header {\nresponse set aa\n}',
  'timeouts {\nread 5s\n}',
);

const acl = rarely(
  'acl secret.example vault.bank.svc.cluster.local {\nblock\n}',
  'acl {\nblock net 10.244.0.3/32\n}',
  'acl {\nallow net 10.244.0.2/32 10.244.1.0/24\nblock\n}',
  'acl {\nfilter type AAAA\n}',
  'acl {$CORP} {\nblock\n}',
);

const hosts = rarely(
  'hosts DIR/NodeHosts {\nttl 60\nfallthrough\n}',
  'hosts DIR/private/hosts {\nfallthrough\n}',
  'hosts DIR/private/hosts example',
  'hosts {\n10.1.0.6 shop.example\nfallthrough\n}',
  'hosts /dev/null {\n10.1.0.6 old.demo.svc.cluster.local www.example\nfallthrough\n}',
  'hosts /dev/null corp.example {\n10.1.0.6 db.corp.example\n}',
);

const extra = rarely(
  `rewrite name shop.example ${WEB}`,
  `rewrite name old.demo.svc.cluster.local ${WEB}`,
  'rewrite name suffix .apps.example .demo.svc.cluster.local answer auto',
  'rewrite name suffix .{$APPS} .demo.svc.cluster.local answer auto',
  'rewrite name suffix rp.example ab.example answer auto',
  'rewrite name prefix www db.corp answer auto',
  'rewrite name substring .bank. .demo. answer auto',
  'rewrite stop {\nname regex (.*)\\.lab\\.example {1}.corp.example\nanswer name (.*)\\.corp\\.example {1}.lab.example\n}',
  'rewrite ttl exact www.example 2',
  'rewrite type MX A',
  'rewrite edns0 local set 0xffee abcd',
  'template IN A apps.example {\nanswer "{{ .Name }} 9 IN A 10.1.0.4"\n}',
  'template ANY AAAA {\nrcode NXDOMAIN\n}',
  'template IN A {\nmatch ^(registry|old)\\.\nanswer "{{ .Name }} 60 IN A 10.1.0.3"\nfallthrough\n}',
  'template IN A {$CORP} {\nrcode NXDOMAIN\n}',
  'file DIR/lab.db lab.example',
  'file DIR/private/lab.db lab.example',
  'k8s_external apps.example',
  'import DIR/shop.conf',
  'import custom/*.override',
  'import DIR/private/*.override',
  'import common',
  ...['any', 'local', 'minimal', 'dns64', 'chaos', 'nsid', 'metadata', 'log', 'log . {\nclass error\n}', 'bufsize 512'],
);

const body = (...parts) =>
  lines(oneOf('errors'), ...parts, cache, oneOf('loadbalance', ''), acl, hosts, extra, extra, extra, newerLine);
const stubForward = oneOf(
  `forward . ${CORP}`,
  `forward . ${CORP} {\nforce_tcp\n}`,
  `forward . ${SIDECAR}`,
  'forward . /etc/resolv.conf',
  'erratic {\ndrop 0\n}',
  'forward . {$UPSTREAM}',
);

const mainBlocks = fc.oneof(
  {
    weight: 8,
    arbitrary: braced(mostly('.:53', '.', 'dns://.:53', '.:53 .:5353'), body(kubernetes, sometimes(95, forward))),
  },
  {
    weight: 2,
    arbitrary: lines(
      braced(oneOf('cluster.local:53 in-addr.arpa:53'), body(kubernetes)),
      sometimes(80, braced(oneOf('.:53'), body(forward))),
    ),
  },
  {
    weight: 1,
    arbitrary: lines(
      braced(oneOf('.:5353'), body(kubernetes, forward)),
      braced(oneOf('.:53'), body(oneOf('forward . 127.0.0.1:5353'))),
    ),
  },
);

const stubBlock = braced(
  oneOf(
    'corp.example:53',
    '{$CORP}:53',
    'corp.example lab.example',
    'example',
    '10.1.0.0/16',
    'bank.svc.cluster.local:53',
    'corp.example:5353',
  ),
  body(stubForward),
);

const corefile = lines(
  oneOf(`(common) {\nrewrite name registry.example db.corp.example\n}`),
  newer(`example {\nview shop {\nexpr name() == 'shop.example.'\n}\nforward . ${OTHER}\n}`),
  mainBlocks,
  sometimes(50, stubBlock),
  rarely('import DIR/custom/*.server', 'import DIR/private/*.server', 'import custom/*.server'),
);

const custom = oneOf(
  {},
  {
    'custom/a.override': `rewrite name secret.example ${WEB}\n`,
    'custom/a.server': `apps.example:53 {\nforward . ${OTHER}\n}\n`,
  },
);

export const clusters = fc
  .tuple(
    corefile,
    custom,
    oneOf(
      'base',
      'base',
      'base',
      'base',
      'base',
      'base',
      'embedded',
      'coredns',
      'own name servers',
      'another ConfigMap',
    ),
  )
  .map(([Corefile, imported, layout]) => ({
    layout,
    variables: VARIABLES,
    shared: { ...SHARED, ...imported, Corefile },
    private: PRIVATE,
  }));
