import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { expect, test } from 'vitest';
import { startDaemon } from '../support/running.js';
import { testLab } from '../support/servers.js';

const [AUTHORITY, CERTIFICATE] = rootCertificates;
const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
const PEM = privateKey.export({ type: 'pkcs8', format: 'pem' });
const SECRET = PEM.split('\n')[1];

const FORMS = [
  ['in a file of its own', CERTIFICATE, PEM],
  ['in the same file as its certificate', `${CERTIFICATE}\n${PEM}`, PEM],
  ['without its PEM lines', CERTIFICATE, SECRET],
];

test.each(['own', 'followed'].flatMap((whose) => FORMS.map((form) => [whose, ...form])))(
  'the last good %s Corefile keeps its CA, and never a key %s',
  async (whose, _, certificate, key) => {
    const lab = testLab();
    const paths = [lab.file('cert', certificate), lab.file('key', key), lab.file('ca', AUTHORITY)];
    const corefile = lab.file('Corefile', `. {\nforward . 10.0.0.2 {\ntls ${paths.join(' ')}\n}\n}`);
    const files = whose === 'own' ? { config: corefile } : { config: undefined, clusterCorefile: corefile };
    const flags = { ...files, records: 'test/fixtures/empty-list.json', lameduck: 0 };
    await (await startDaemon(lab.root, { role: 'resolver', flags })).stop();
    const saved = readFileSync(join(lab.root, 'resolver-configuration.jsonl'), 'utf8');
    expect(saved).toContain(AUTHORITY.split('\n')[1]);
    expect(saved).not.toContain(SECRET);
  },
);
