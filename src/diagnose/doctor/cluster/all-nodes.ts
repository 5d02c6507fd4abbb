import { OperatorError } from '../../../base/errors.js';
import { isFields } from '../../../base/fields.js';
import { groupBy } from '../../../base/lists.js';
import { plural } from '../../../base/text.js';
import type { Agent } from '../../../fleet/agents.js';
import { fanOut, type Progress } from '../../../fleet/fan-out.js';
import type { Fleet } from '../../../fleet/fleet.js';
import { groupNodes, nameNodes } from '../../../fleet/node-groups.js';
import type { Finding, Report, Results, Unchecked } from '../../report.js';
import { Kubectl } from '../kubectl.js';
import { checkResolvers } from './resolvers.js';

/** A node whose servers are all silent needs about 10 s, and a busy one starts Node slowly. */
const NODE_TIMEOUT_MS = 30_000;

function isReport(value: unknown): value is Results {
  const listsTexts = (list: unknown, ...keys: string[]): boolean =>
    Array.isArray(list) && list.every((item) => isFields(item) && keys.every((key) => typeof item[key] === 'string'));
  return (
    isFields(value) &&
    Array.isArray(value.passed) &&
    listsTexts(value.findings, 'code', 'message', 'fix') &&
    listsTexts(value.unchecked, 'check', 'reason')
  );
}

/** One fault on many nodes is one finding, although its times, handles and process ids differ. */
function mergeFindings(findings: readonly (Finding & { node: string })[], report: Report): void {
  const numberOutsideAddress = / \d+(?![\d.:])/g;
  for (const same of groupBy(findings, ({ code, message }) => code + message.replace(numberOutsideAddress, ''))) {
    const [{ code, message, fix }] = same;
    const nodes = [...new Set(same.map(({ node }) => node))];
    // Commands from a node's own report must be run there. Other advice may concern the whole cluster.
    report.find(code, `on ${nameNodes(nodes)}: ${message}`, fix.includes('\n') ? `on that node, ${fix}` : fix, nodes);
  }
}

function reportStopped(stopped: readonly Agent[], kubectl: Kubectl, report: Report): void {
  for (const { text, nodes } of groupNodes(stopped.map(({ node, notRunning = '' }) => [node, notRunning]))) {
    const { namespace, pod = '' } = stopped.find(({ node }) => node === nodes[0]) ?? {};
    const fix = `see why:\n${kubectl.command(namespace, 'describe', 'pod', pod)}`;
    report.find('agent-not-running', `on ${nameNodes(nodes)}: the agent is not running (${text})`, fix, nodes);
  }
}

export async function checkAllNodes(fleet: Fleet, report: Report, onProgress: Progress): Promise<void> {
  const agents = await fleet.agents();
  const timeoutMs = fleet.options.requestTimeout ?? NODE_TIMEOUT_MS;
  const ask = async (agent: Agent): Promise<Results> => {
    const answer = await fleet.ask(agent, ['doctor', '--only', 'node'], timeoutMs);
    if (!isReport(answer)) throw new OperatorError('its answer is not a report');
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
  const skipped = results.flatMap(({ agent: { node }, value, failure }) => {
    const unchecked: Unchecked[] = failure
      ? [{ check: "the node's own checks", reason: failure.reason }]
      : value.unchecked;
    return unchecked.filter(({ code }) => code !== 'not-asked').map((each) => ({ ...each, node }));
  });
  for (const same of groupBy(skipped, ({ check, reason }) => `${check}\n${reason}`)) {
    const nodes = same.map(({ node }) => node);
    report.skip(`on ${nameNodes(nodes)}, ${same[0].check}`, same[0].reason, nodes);
  }
  const stopped = agents.filter(({ notRunning }) => notRunning);
  reportStopped(stopped, new Kubectl(fleet.options), report);
  const findings = reports.flatMap(([node, each]) => each.findings.map((finding) => ({ ...finding, node })));
  mergeFindings(findings, report);
  await report.attempt('the resolver', () => checkResolvers(fleet, agents, report));
}
