import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { randomToken } from '../base/random.js';

// An agent shows that it exists by holding an abstract socket. Those belong to the network namespace, as the rules do,
// and vanish with the process however it ends. Anyone may bind any such name, so a name alone never refuses a start.

const NODE_SERVICE = 'neardns-node-service';
/** The name of an agent that is not the node service has this ending. */
const POD = '_pod';
const socketName = (agent: string): string => `neardns-agent-${agent}`;

/** Later agents have names that sort later. */
export function newAgentName(wallNow: number, isNodeService: boolean): string {
  return wallNow.toString(36).padStart(9, '0') + randomToken().slice(0, 4) + (isNodeService ? '' : POD);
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

/** The announcement lasts until the process ends. */
export function announceNodeService(): void {
  hold(NODE_SERVICE);
}

export function livingAmong(agents: readonly string[]): string[] {
  if (agents.length === 0) return [];
  const names = heldNames();
  return agents.filter((agent) => names.includes(`@${socketName(agent)}`));
}

export const someAgentMayRun = (): boolean => heldNames().includes(`@${socketName('')}`);
export const nodeServiceMayRun = (): boolean => heldNames().includes(`@${NODE_SERVICE}`);
export const mayBeNodeService = (agent: string): boolean => !agent.endsWith(POD);
