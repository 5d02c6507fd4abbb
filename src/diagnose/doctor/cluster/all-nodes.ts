import { isFields } from '../../../base/fields.js';
import { plural } from '../../../base/text.js';
import type { Agent } from '../../../fleet/agents.js';
import { fanOut, NodeFault, type Progress } from '../../../fleet/fan-out.js';
import type { Fleet } from '../../../fleet/fleet.js';
import { groupNodes, nameNodes } from '../../../fleet/node-groups.js';
import type { Finding, Report } from '../../report.js';
import { Kubectl } from '../kubectl.js';

type NodeReport = Pick<Report, 'findings' | 'passed' | 'unchecked'>;

/** A node whose servers are all silent needs about 10 s, and a busy one starts Node slowly. */
const NODE_TIMEOUT_MS = 30_000;
/** This is the reason that a node gives for leaving the cluster's checks out. */
export const ONLY_NODE = '--only node was given';

function isNodeReport(value: unknown): value is NodeReport {
  const listsTexts = (list: unknown, ...keys: string[]): boolean =>
    Array.isArray(list) && list.every((item) => isFields(item) && keys.every((key) => typeof item[key] === 'string'));
  return (
    isFields(value) &&
    Array.isArray(value.passed) &&
    listsTexts(value.findings, 'code', 'message', 'fix') &&
    listsTexts(value.unchecked, 'check', 'reason')
  );
}

/** One fault on many nodes is one finding, although its times and process ids differ. */
function mergeFindings(reports: readonly (readonly [string, NodeReport])[], report: Report): void {
  const merged = new Map<string, { finding: Finding; nodes: string[] }>();
  for (const [node, { findings }] of reports) {
    for (const finding of findings) {
      const key = finding.message.replace(/\d+ ?m?s\b|(pid|handle) \d+/g, '');
      const entry = merged.get(key) ?? { finding, nodes: [] };
      merged.set(key, entry).get(key)?.nodes.push(node);
    }
  }
  for (const { finding, nodes } of merged.values())
    report.find(finding.code, `on ${nameNodes(nodes)}: ${finding.message}`, `on that node, ${finding.fix}`, nodes);
}

function reportStopped(stopped: readonly Agent[], kubectl: Kubectl, report: Report): void {
  for (const { text, nodes } of groupNodes(stopped.map(({ node, notRunning = '' }) => [node, notRunning]))) {
    const { namespace, pod = '' } = stopped.find(({ node }) => node === nodes[0]) ?? {};
    const fix = `see why:\n${kubectl.command(namespace, 'describe', 'pod', pod)}`;
    report.find('agent-not-running', `on ${nameNodes(nodes)}: the agent is not running (${text})`, fix, nodes);
  }
}

/** Runs `doctor` in each agent's pod, and adds what the nodes say to the report. */
export async function checkAllNodes(fleet: Fleet, report: Report, onProgress: Progress): Promise<void> {
  const agents = await fleet.agents();
  const ask = async (agent: Agent): Promise<NodeReport> => {
    const answer = await fleet.ask(
      agent,
      ['doctor', '--only', 'node'],
      fleet.options.requestTimeout ?? NODE_TIMEOUT_MS,
    );
    if (!isNodeReport(answer)) throw new NodeFault('failed', 'its answer is not a report');
    return answer;
  };
  const results = await fanOut(agents, ask, onProgress);
  const reports = results.flatMap(({ agent, value }) => (value ? [[agent.node, value] as const] : []));
  const healthy = reports.filter(([, { findings, passed }]) => findings.length === 0 && passed.length > 0);
  if (agents.length === 1)
    for (const [node, { passed }] of reports) for (const text of passed) report.pass(`on ${node}: ${text}`);
  else if (healthy.length > 0)
    report.pass(
      `the nodes' own checks find nothing on ${healthy.length} of ${plural(agents.length, 'node')}: ${nameNodes(healthy.map(([node]) => node))}`,
    );
  const skipped = [
    ...results.flatMap(({ agent, failure }) =>
      failure ? [[agent.node, JSON.stringify(["the node's own checks", failure.reason])] as const] : [],
    ),
    ...reports.flatMap(([node, { unchecked }]) =>
      unchecked
        .filter(({ reason }) => reason !== ONLY_NODE)
        .map(({ check, reason }) => [node, JSON.stringify([check, reason])] as const),
    ),
  ];
  for (const { text, nodes } of groupNodes(skipped)) {
    const [check, reason] = JSON.parse(text);
    report.skip(`on ${nameNodes(nodes)}, ${check}`, reason, nodes);
  }
  const stopped = agents.filter(({ notRunning }) => notRunning);
  reportStopped(stopped, new Kubectl(fleet.options), report);
  mergeFindings(reports, report);
}
