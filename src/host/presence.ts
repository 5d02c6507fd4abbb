import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { randomToken } from '../base/random.js';

// An agent shows that it exists by holding an abstract socket. Those belong to the network namespace, as the rules do,
// and vanish with the process however it ends.

const socketName = (agent: string): string => `neardns-agent-${agent}`;

/** Later agents have names that sort later. */
export function newAgentName(wallNow: number): string {
  return wallNow.toString(36).padStart(9, '0') + randomToken().slice(0, 4);
}

/** Returns the function that withdraws. */
export function announce(agent: string): () => void {
  const server = createServer((socket) => socket.destroy());
  // Without it, an overlapping agent merely takes this one for dead.
  server.on('error', () => server.close());
  server.listen(`\0${socketName(agent)}`).unref();
  return () => server.close();
}

export function livingAmong(agents: readonly string[]): string[] {
  if (agents.length === 0) return [];
  const sockets = readFileSync('/proc/self/net/unix', 'latin1');
  return agents.filter((agent) => sockets.includes(`@${socketName(agent)}`));
}
