import { readFileSync } from 'node:fs';
import { createServer } from 'node:tls';
import { expect, test } from 'vitest';
import { makeCertificate } from '../../scripts/lab/certificate.js';
import { mockUpstream, startAgent, testLab } from '../support/servers.js';

test('a TLS upstream is used only with the right authority and name', async () => {
  const lab = testLab();
  const [key, cert] = await makeCertificate(lab, lab.root, 'dns.example', 'DNS:dns.example');
  const makeServer = (accept) => createServer({ key: readFileSync(key), cert: readFileSync(cert) }, accept);
  const upstream = await mockUpstream(lab, undefined, { makeServer });
  const block = (zone, options) => `${zone} {\nforward . tls://${upstream.address} {\n${options}\n}\n}\n`;
  const corefile =
    block('good', `tls ${cert}\ntls_servername dns.example`) +
    block('name', `tls ${cert}\ntls_servername other.example`) +
    block('authority', 'tls_servername dns.example');
  const agent = await startAgent(lab, ['--config', lab.file('Corefile', corefile)]);
  const replies = await Promise.all(['x.good', 'x.name', 'x.authority'].map((name) => agent.query(name)));
  expect([replies.map(({ rcode }) => rcode), upstream.asked.length]).toEqual([['NOERROR', 'SERVFAIL', 'SERVFAIL'], 1]);
});
