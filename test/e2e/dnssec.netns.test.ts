import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { listeningOnlyOn, until } from '../../scripts/lab/lab.js';
import { Namespace } from '../../scripts/lab/netns.js';
import { testLab } from '../support/servers.js';

// NSD serves two zones that the test signs, Unbound validates them, and delv checks what arrives through the agent.

const [AGENT, NSD, OUTSIDE, CORP] = ['127.0.0.11', '127.0.0.20', '127.0.0.21', '127.0.0.22'];
const ZONES = {
  'shop.example': 'www A 192.0.2.1\nlost A 192.0.2.3\ndb CNAME db.corp.example.\n*.any CNAME db.corp.example.',
  'corp.example': 'db A 192.0.2.2',
};

/** Signs a zone, and returns its file and its key's fields. */
async function sign(lab, zone, records) {
  const cwd = lab.directory();
  await lab.run(['dnssec-keygen', '-q', '-f', 'KSK', '-a', 'ECDSAP256SHA256', zone], { cwd });
  lab.file(`${cwd}/zone`, `$TTL 60\n@ SOA ns root 1 60 60 60 60\n@ NS ns\nns A ${NSD}\n${records}\n`);
  await lab.run(['dnssec-signzone', '-S', '-z', '-o', zone, 'zone'], { cwd });
  const [, , , tag, algorithm, kind, ...digest] = readFileSync(`${cwd}/dsset-${zone}.`, 'utf8').trim().split(/\s+/);
  return { zone, file: `${cwd}/zone.signed`, key: `${tag} ${algorithm} ${kind}`, digest: digest.join('') };
}

function startUpstreams(place, zones) {
  const { lab } = place;
  const common = `username: ""\nchroot: ""\npidfile: ""`;
  const nsd = `server:\nip-address: ${NSD}\n${common}\ndatabase: ""\nzonelistfile: ""\nxfrdfile: ""\nxfrdir: ${lab.root}
remote-control:\ncontrol-enable: no
${zones.map(({ zone, file }) => `zone:\nname: ${zone}\nzonefile: ${file}`).join('\n')}\n`;
  const unbound = `server:\ninterface: ${OUTSIDE}\ninterface: ${CORP}\n${common}\ndo-not-query-localhost: no
${zones.map(({ zone, key, digest }) => `trust-anchor: "${zone}. DS ${key} ${digest}"`).join('\n')}
${zones.map(({ zone }) => `stub-zone:\nname: ${zone}\nstub-addr: ${NSD}`).join('\n')}\n`;
  place.start(['nsd', '-d', '-c', lab.file('nsd.conf', nsd)]);
  place.start(['unbound', '-d', '-c', lab.file('unbound.conf', unbound)]);
}

test('delv validates answers, denials and aliases into another zone, fresh, cached and after a lost packet', async () => {
  const place = new Namespace(testLab(), 'dnssec');
  const { lab } = place;
  const zones = await Promise.all(Object.entries(ZONES).map(([zone, records]) => sign(lab, zone, records)));
  startUpstreams(place, zones);
  for (const server of [NSD, OUTSIDE])
    await until(server, async () => (await place.dig(server, 'www.shop.example'))[0] === '192.0.2.1');
  const config = lab.file('zones.json', {
    mode: 'Required',
    kubeDNSOverrides: { '.': { forwardTo: OUTSIDE }, 'corp.example': { forwardTo: CORP } },
  });
  const flags = [
    '--config',
    config,
    '--cluster-dns',
    CORP,
    '--upstream',
    OUTSIDE,
    '--metrics-listen',
    '127.0.0.1:9253',
  ];
  await place.serve(['agent', ...listeningOnlyOn(AGENT), ...flags]);
  const anchors = zones.map(({ zone, key, digest }) => `${zone}. static-ds ${key} "${digest}";`);
  const anchorFile = lab.file('anchors', `trust-anchors { ${anchors.join(' ')} };`);
  const delv = async (question) => {
    const { stdout } = await place.attempt(['delv', `@${AGENT}`, '-a', anchorFile, '+root=shop.example', ...question]);
    return stdout.match(/^; .*/m)?.[0];
  };
  const dig = async (...question) => (await place.attempt(['dig', `@${AGENT}`, '+dnssec', ...question])).stdout;

  await place.nft(`table ip loss { chain in { type filter hook input priority 0;
    ip daddr ${OUTSIDE} udp dport 53 @th,168,32 0x6c6f7374 numgen inc mod 1000 0 drop; }; }`);
  expect(await dig('lost.shop.example')).toMatch(/flags: qr rd ra ad;.*ANSWER: 2.*Query time: \d{3,} msec/s);
  for (const _ of ['miss', 'hit']) {
    for (const name of ['WWW.Shop.example', 'lost.shop.example'])
      expect(await delv([name]), name).toBe('; fully validated');
    for (const question of [['nope.shop.example'], ['www.shop.example', 'AAAA']])
      expect(await delv(question)).toBe('; negative response, fully validated');
    for (const name of ['db.shop.example', 'x.any.shop.example']) {
      expect(await delv([name, 'A']), name).toBe('; fully validated');
      expect(await dig(name)).toMatch(/flags: qr rd ra ad;.*ANSWER: 4.*RRSIG\s+CNAME .*RRSIG\s+A /s);
    }
  }
});
