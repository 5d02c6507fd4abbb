import { type Endpoint, formatEndpoint, parseEndpoint } from '../base/address.js';

/** One listener that the kernel's rules serve, and the agent that asked for it. */
export interface Claim {
  readonly listener: Endpoint;
  /** Where its traffic goes while no agent answers. With none, it has plain NOTRACK rules. */
  readonly fallback: Endpoint | undefined;
  /** The fallback is outside the cluster, and expects the node's address as the source. */
  readonly masquerade: boolean;
  readonly agent: string;
}

// Claims are written into the table as rule comments. That is how an agent learns what another one left or needs.

export function formatClaim({ agent, listener, fallback, masquerade }: Claim): string {
  return `${agent} ${formatEndpoint(listener)} ${masquerade ? '>>' : '>'} ${fallback ? formatEndpoint(fallback) : 'none'}`;
}

export function parseClaims(listing: string): Claim[] {
  return [...listing.matchAll(/comment "(\w{1,20}) (\S+) (>>?) (\S+)"/g)].flatMap(
    ([, agent, listenerText, arrow, fallbackText]) => {
      const listener = parseEndpoint(listenerText);
      const fallback = parseEndpoint(fallbackText);
      return listener?.address
        ? [{ agent, listener, fallback: fallback?.address ? fallback : undefined, masquerade: arrow === '>>' }]
        : [];
    },
  );
}

export function sameListener(left: Pick<Claim, 'listener'>, right: Pick<Claim, 'listener'>): boolean {
  return left.listener.address === right.listener.address && left.listener.port === right.listener.port;
}
