import { type Ask, type AskRequest, messageIn } from '../../../admin/ask.js';
import type { Status } from '../../../admin/status.js';
import { type Endpoint, formatEndpoint } from '../../../base/address.js';
import { type Name, OUTSIDE_NAME, under, withoutDot } from '../../../wire/name.js';
import { Type } from '../../../wire/protocol.js';
import { endsTheAsking, resultOf } from '../../explain/step.js';
import type { Report } from '../../report.js';

interface Fallback extends Pick<AskRequest, 'server' | 'fallback'> {
  readonly address: string;
}

interface Scene {
  readonly status: Status | undefined;
  readonly clusterDns: readonly Endpoint[];
  /** The servers that answer outside names while the agent lives. */
  readonly usual: readonly string[];
  readonly domain: Name;
}

/** Where there are rules, each query takes the kernel's own path. A fallback that is known to be broken is left out. */
function fallbacksOf({ status, clusterDns }: Scene): Fallback[] {
  const byKernel = status?.host?.listeners.flatMap(({ listener, fallbacks }) =>
    fallbacks.flatMap(({ address, selfTest }, fallback) =>
      selfTest === 'broken' ? [] : { address, server: listener, fallback },
    ),
  );
  const all = byKernel ?? clusterDns.map(formatEndpoint).map((address) => ({ address, server: address }));
  return all.filter(({ address }, index) => all.findIndex((other) => other.address === address) === index);
}

/** The agent resolves outside names without cluster DNS, so nothing else shows that a fallback cannot. */
export async function checkOutsideNames(scene: Scene, ask: Ask, report: Report): Promise<void> {
  const resultAt = async ({ server, fallback }: Omit<Fallback, 'address'>, name: Name): Promise<string> => {
    const once = async () => resultOf(messageIn(await ask({ server, fallback, name, type: Type.A })), Type.A);
    // One lost datagram proves nothing.
    const [first, second] = await Promise.all([once(), once()]);
    return first === 'TIMEOUT' ? second : first;
  };
  const usual = Promise.all(scene.usual.map((server) => resultAt({ server }, OUTSIDE_NAME)));
  const checks = fallbacksOf(scene).map(async (fallback) => {
    const title = `the fallback ${fallback.address}`;
    // A node's own name server has a check of its own, and must not be asked for a cluster name.
    const isUpstream = scene.usual.includes(fallback.address);
    const [result, inside] = await Promise.all([
      resultAt(fallback, OUTSIDE_NAME),
      isUpstream ? 'TIMEOUT' : resultAt(fallback, under(scene.domain, 'kubernetes.default.svc')),
    ]);
    if (endsTheAsking(result)) return report.pass(`${title} answers for outside names`);
    if (result === 'TIMEOUT' && inside === 'TIMEOUT')
      return report.skip(`outside names at ${title}`, 'it gives no reply');
    if (isUpstream || !(await usual).some(endsTheAsking))
      return report.skip(`outside names at ${title}`, "the node's own servers do not resolve them either");
    report.find(
      'fallback-lacks-outside',
      `${title} gives ${result} for ${withoutDot(OUTSIDE_NAME)}, so outside names fail whenever the node fails open`,
      "let the pods of cluster DNS reach their name servers: look at their resolv.conf, the Corefile's forward, and egress policies",
    );
  });
  await Promise.all(checks);
}
