import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { OperatorError, UsageError } from '../base/errors.js';
import { randomToken } from '../base/random.js';

// An agent shows that it exists by holding an abstract socket. Those belong to the network namespace, as the rules do,
// and vanish with the process however it ends.

const NODE_SERVICE = 'neardns-node-service';
const socketName = (agent: string): string => `neardns-agent-${agent}`;

/** Later agents have names that sort later. */
export function newAgentName(wallNow: number): string {
  return wallNow.toString(36).padStart(9, '0') + randomToken().slice(0, 4);
}

/** Returns the function that releases the socket. */
function hold(name: string): () => void {
  const server = createServer((socket) => socket.destroy());
  // Without the socket, another agent merely takes this one for dead.
  server.on('error', () => server.close());
  server.listen(`\0${name}`).unref();
  return () => server.close();
}

function heldNames(): string {
  return process.platform === 'linux' ? readFileSync('/proc/self/net/unix', 'latin1') : '';
}

/** Returns the function that withdraws the announcement. */
export function announce(agent: string): () => void {
  return hold(socketName(agent));
}

export function livingAmong(agents: readonly string[]): string[] {
  if (agents.length === 0) return [];
  const names = heldNames();
  return agents.filter((agent) => names.includes(`@${socketName(agent)}`));
}

// The agents of a rollout overlap for seconds. The node service and a DaemonSet would split the queries between two
// configurations for good, so whichever comes second is refused before it changes anything.

export function nodeServiceRuns(): boolean {
  return heldNames().includes(`@${NODE_SERVICE}`);
}

export function refuseBesideNodeService(): void {
  if (nodeServiceRuns())
    throw new OperatorError(
      'neardns.service runs on this node and owns the link and the rules, so nothing was changed. Keep the DaemonSet off this node, or run "systemctl disable --now neardns" on it',
    );
}

/** Keeps other agents off this node until the process ends. */
export function claimForNodeService(): void {
  if (heldNames().includes(`@${socketName('')}`))
    throw new UsageError(
      'another agent, such as a pod of the DaemonSet node-local-dns, runs on this node, so nothing was changed. Take it off this node, then run "systemctl start neardns"',
    );
  hold(NODE_SERVICE);
}
