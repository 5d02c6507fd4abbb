import type { Ask } from '../../admin/ask.js';
import type { KnownQuestions } from '../../admin/questions.js';
import type { Session } from '../../admin/session.js';
import { podListenerOf } from '../../admin/silent-servers.js';
import type { Status } from '../../admin/status.js';
import { OperatorError } from '../../base/errors.js';
import type { Report } from '../report.js';
import type { Destination } from './rounds.js';

/** The place from which a comparison's queries leave. Beside an agent, the agent sends them. */
export interface Vantage {
  readonly node?: string;
  readonly ask: Ask;
  readonly agent?: { readonly status: Status; readonly session: Session; readonly known: KnownQuestions };
}

export interface Path extends Destination {
  readonly kind: 'server' | 'agent' | 'fallback';
  /** The address that answers. For a fallback, `server` is the listener whose rules lead there. */
  readonly address: string;
}

const DRILL = "the kernel's fallback path";

/** Each of the pods' listeners has one path, to the first server that the kernel would get a reply from. */
function fallbackPaths({ host, listeners }: Status, report: Report): Path[] {
  if (!host) report.skip(DRILL, 'the agent runs with --no-host-setup');
  const forPods = listeners.filter(({ role }) => role === 'cluster').map(({ address }) => address);
  const paths = (host?.listeners ?? []).flatMap(({ listener, fallbacks, obstacle }): Path[] => {
    if (!forPods.includes(listener)) return [];
    if (fallbacks.length === 0) report.skip(`${DRILL} from ${listener}`, obstacle ?? 'there is none');
    const index = Math.max(
      0,
      fallbacks.findIndex(({ selfTest }) => selfTest === 'ok'),
    );
    return fallbacks.length > 0
      ? [{ kind: 'fallback', server: listener, fallback: index, address: fallbacks[index].address }]
      : [];
  });
  return paths.filter(({ address }, index) => paths.findIndex((other) => other.address === address) === index);
}

/** Returns the paths whose answers are to be compared, and throws if there is none. */
export function pathsOf({ agent }: Vantage, server: string | undefined, report: Report): Path[] {
  const listener = agent && podListenerOf(agent.status);
  if (
    server &&
    (!agent || !(server === listener || agent.status.listeners.some(({ address }) => address === server)))
  ) {
    report.skip(DRILL, `no agent here serves ${server}`);
    return [{ kind: 'server', server, address: server }];
  }
  const address = server ?? listener;
  if (!agent || !address) throw new OperatorError('the agent has no listener for pods: give --server');
  const { configuration, host } = agent.status;
  const hasRules = host?.listeners.some((each) => each.listener === address);
  const idle =
    configuration.mode !== 'Required'
      ? `its mode is ${configuration.mode}`
      : hasRules && !host?.leaseHeld && 'it holds no lease';
  if (idle) report.skip("the agent's own answers", idle);
  const paths: Path[] = [
    ...(idle ? [] : [{ kind: 'agent' as const, server: address, address }]),
    ...fallbackPaths(agent.status, report),
  ];
  if (paths.length === 0) throw new OperatorError(`there is nothing to compare: the agent does not answer, as ${idle}`);
  return paths;
}
