import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const repoPath = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const fixture = (path) => repoPath(`test/fixtures/${path}`);
export const readFixture = (path) => readFileSync(fixture(path), 'utf8');

export const CLUSTER_FILE = fixture('cluster-records/cluster.json');
export const OUTSIDE_ZONE = readFixture('cluster-records/upstream.zone');
export const HELLO = { name: 'hello.demo.svc.cluster.local', address: '10.102.84.146' };
