import { beforeAll, expect, test } from 'vitest';
import { sleep } from '../../scripts/lab/lab.js';
import { namespace } from '../../scripts/lab/objects.js';
import { startSimulatedFleet } from '../../scripts/lab/simulated-fleet.js';
import { CLUSTER_FILE } from '../support/fixtures.js';
import { always, soa } from '../support/replies.js';
import { mockUpstream, sharedLab, startAgent } from '../support/servers.js';

const lab = sharedLab();
const denial = { rcode: 'NXDOMAIN', authorities: [soa()] };
const BLOCKED = { name: '.', type: 'OPT', udpPayloadSize: 1232, options: [{ code: 15, data: Buffer.of(0, 15) }] };

async function outside(query) {
  const [{ name, type }] = query.questions;
  const address = (text) => (type === 'A' ? always(text)(query) : { authorities: [soa()] });
  if (name === 'failing.example') return { rcode: 'SERVFAIL' };
  if (name === 'withheld.example') return { ...denial, additionals: [BLOCKED] };
  if (name === 'nowhere.example') return address('0.0.0.0');
  if (name === 'slow.example') await sleep(1100);
  if (name.endsWith('.home.example')) return address('192.0.2.80');
  return ['slow.example', 'api.shop.example', 'nas.lan.example'].includes(name) ? address('192.0.2.1') : denial;
}

let explain = async () => ({});
beforeAll(async () => {
  const Corefile = `. {
acl secret.example {
block
}
template ANY ANY ads.example {
rcode NXDOMAIN
}
kubernetes cluster.local
cache 30
forward . ${(await mockUpstream(lab, outside)).address}
}`;
  const flags = ['--config', lab.file('Corefile', Corefile), '--records', CLUSTER_FILE, '--upstream', '127.0.0.1:1'];
  const agent = await startAgent(lab, flags);
  const { kubeconfig } = await startSimulatedFleet(lab, [namespace('demo')]);
  explain = async (name, search = 'lan.example') => {
    const searches = `demo.svc.cluster.local svc.cluster.local cluster.local ${search}`;
    const conf = lab.file('resolv.conf', `search ${searches}\nnameserver 127.0.0.1\noptions ndots:5\n`);
    const where = ['--resolv-conf', conf, '--server', agent.dns, '--kubeconfig', kubeconfig];
    const report = JSON.parse((await agent.ask('explain', name, ...where, '--json')).stdout);
    const isTimed = ({ code }) => code === 'lookup-slow' && name !== 'slow.example';
    return { ...report, findings: report.findings.filter((finding) => !isTimed(finding)) };
  };
});

test.each([
  ['db.secret.example', 'blocked', /by the acl line at \S+Corefile:2/],
  ['www.ads.example', 'blocked', /by the template line at \S+Corefile:5/],
  ['withheld.example', 'blocked', /which answers with "Blocked"/],
  ['nowhere.example', 'blocked', /an address that leads nowhere/],
  ['slow.example', 'lookup-slow', /slow\.example\. A+ waits \d{4,} ms for udp:..127\./],
  ['failing.example', 'server-failure', /got SERVFAIL from udp:..127\./],
])('explain says of %s only that it is %s', async (name, code, message) => {
  expect((await explain(name)).findings).toMatchObject([{ code, message: expect.stringMatching(message) }]);
});

test('a block is still named once its answer is in the cache', async () => {
  await explain('withheld.example');
  expect((await explain('withheld.example')).findings).toMatchObject([{ code: 'blocked' }]);
});

test("a name that a search domain's wildcard captures is found, and the fix reaches the name itself", async () => {
  expect(await explain('api.shop.example', 'home.example')).toMatchObject({
    findings: [{ code: 'captured', fix: expect.stringContaining('"api.shop.example."') }],
    cure: [],
  });
  const mended = await explain('api.shop.example.', 'home.example');
  expect([mended.findings, mended.steps[0].answers]).toEqual([[], [expect.stringContaining('192.0.2.1')]]);
});

test('a host that a search domain really has is not captured', async () => {
  expect(await explain('nas')).toMatchObject({ resolved: true, findings: [] });
});
