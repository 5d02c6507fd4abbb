import { expect } from 'vitest';
import { until } from '../../scripts/lab/lab.js';

/** Reads doctor's JSON report without the findings about speed, which are rightly made on a busy machine. */
export function untimedReport({ stdout }) {
  const report = JSON.parse(stdout);
  return { ...report, findings: report.findings.filter(({ code }) => !code.endsWith('-slow')) };
}

/** Each kind of line that doctor prints as ok. test/diagnose/ok-lines.test.ts keeps this list whole. */
export const OK_LINES = {
  upstream: /^the upstream .* answers A and AAAA/,
  clusterName: / resolves kubernetes\.default over/,
  listener: /^the listener .* answers over UDP and TCP/,
  outsideNames: / answers for outside names/,
  searchDomains: /^no search domain has a wildcard/,
  sameAnswers: /^the fallback gives the same answers/,
  link: /^the link .* is up/,
  rules: / has its rules, and falls back/,
  lease: /^the agent holds the lease/,
  conntrack: /^queries to .* skip conntrack/,
  proxyMode: /^kube-proxy's rules on this node/,
  ports: /^no other program holds a port/,
  firewall: /^no other firewall table drops/,
  route: /^(no )?shortcut /,
  oneNode: /^on \S+: /,
  allNodes: /^the nodes' own checks find nothing/,
  resolver: /^the resolver is ready in/,
  coverage: /^the DaemonSet .* has a pod on every node/,
  replicas: /^the .* of .* are on .* nodes/,
  budget: / has a disruption budget/,
  policies: /^no .* blocks /,
  confinement: /^policies keep the filtered pods/,
  fallbackFilters: / applies .*; kube-dns, which answers/,
  bypass: /^the agent bypasses nothing/,
  coreDnsKnows: /^CoreDNS, which is the fallback, knows/,
  nodeCacheZones: /^the zones of NodeLocal DNSCache's own/,
};

/**
 * Sees an ok line of this kind go when `damage` is done, and come back with no finding of the `code` when `mend` has
 * been given those findings. A busy machine may cost a run a line, and the agent takes time to notice, so each is awaited.
 */
export async function breakAndMend(kind, doctor, { damage, code, mend }) {
  const reportWith = (what, isRight) =>
    until(what, async () => {
      const report = await doctor();
      const lines = report.passed.filter((line) => OK_LINES[kind].test(line));
      const findings = report.findings.filter((finding) => finding.code === code);
      if (isRight(lines, findings)) return { lines, findings };
      throw new Error(JSON.stringify(report));
    });
  const isWell = (lines, findings) => lines.length > 0 && findings.length === 0;
  const before = await reportWith(`the ok line ${kind}`, isWell);
  await damage();
  const broken = await reportWith(
    `the ok line ${kind} to go`,
    (lines, findings) => before.lines.some((line) => !lines.includes(line)) && (!code || findings.length > 0),
  );
  await mend(broken.findings);
  const after = await reportWith(
    `the ok line ${kind} to return`,
    (lines, findings) => isWell(lines, findings) && lines.length >= before.lines.length,
  );
  expect(after.findings).toEqual([]);
}
