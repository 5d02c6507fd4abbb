// The Corefiles that distributions install, with their own options and in their own order.

const stock = ({
  first = '',
  zones = 'cluster.local',
  records = '',
  forward = '',
  cache = '',
  last = '',
  blocks = '',
}) => `.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    ${first}
    kubernetes ${zones} in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ${records}
    }
    prometheus :9153
    forward . /etc/resolv.conf ${forward && `{\n${forward}\n}`}
    cache 30 ${cache && `{\n${cache}\n}`}
    loop
    reload
    loadbalance
    ${last}
}
${blocks}
`;

const UNCACHED = 'disable success cluster.local\ndisable denial cluster.local';
const AZURE = `template ANY ANY internal.cloudapp.net {
    match "^(?:[^.]+\\.){4,}internal\\.cloudapp\\.net\\.$"
    rcode NXDOMAIN
    fallthrough
}
template ANY ANY reddog.microsoft.com {
    rcode NXDOMAIN
}`;

export const DEFAULT_COREFILES = {
  kubeadm: stock({ records: 'ttl 30', forward: 'max_concurrent 1000', cache: UNCACHED }),
  EKS: stock({}),
  AKS: stock({ records: 'ttl 30', last: `import custom/*.override\n${AZURE}`, blocks: 'import custom/*.server' }),
  k3s: stock({
    first: 'hosts /etc/coredns/NodeHosts {\nttl 60\nreload 15s\nfallthrough\n}',
    last: 'import /etc/coredns/custom/*.override',
    blocks: 'import /etc/coredns/custom/*.server',
  }),
  RKE2: stock({ zones: 'cluster.local cluster.local', records: 'ttl 30' }).replace(':9153', '0.0.0.0:9153'),
  kubespray: stock({ forward: 'prefer_udp\nmax_concurrent 1000' }).replace('errors', 'errors {\n}'),
  Talos: stock({
    first: 'log . {\nclass error\n}',
    records: 'ttl 30',
    forward: 'max_concurrent 1000',
    cache: UNCACHED,
  }),
};
