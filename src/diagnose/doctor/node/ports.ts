import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { type Endpoint, familyOf, formatEndpoint, isWildcard } from '../../../base/address.js';
import { type BoundSocket, boundSockets, orNothing } from '../../../host/bound-sockets.js';
import type { Report } from '../../report.js';

function ownerOf({ inode }: BoundSocket): string {
  const holds = (pid: string): boolean =>
    orNothing(() => readdirSync(`/proc/${pid}/fd`)).some(
      (fd) => orNothing(() => [readlinkSync(`/proc/${pid}/fd/${fd}`)])[0] === `socket:[${inode}]`,
    );
  const pid = readdirSync('/proc').find((name) => /^\d+$/.test(name) && holds(name));
  const [name] = orNothing(() => [readFileSync(`/proc/${pid}/comm`, 'utf8').trim()]);
  return name ? `${name} (pid ${pid})` : 'another process';
}

function collides(wanted: Endpoint, bound: BoundSocket): boolean {
  if (wanted.port !== bound.port) return false;
  const coversWanted = bound.address === '::' || (bound.address === '0.0.0.0' && familyOf(wanted.address) === 4);
  return wanted.address === bound.address || coversWanted || isWildcard(wanted.address);
}

/** Reports programs that hold the agent's ports. Pass only ports that no running agent holds. */
export function checkPorts(dns: readonly Endpoint[], http: readonly Endpoint[], report: Report): void {
  const before = report.findings.length;
  for (const protocol of ['udp', 'tcp'] as const) {
    const sockets = boundSockets(protocol);
    for (const wanted of protocol === 'udp' ? dns : [...dns, ...http]) {
      const clash = sockets.find((bound) => collides(wanted, bound));
      if (!clash) continue;
      const fix = dns.includes(wanted)
        ? 'stop that program, or make it bind only the addresses that it needs'
        : 'stop that program, or choose another port with --metrics-listen';
      report.find(
        'port-clash',
        `port clash: ${ownerOf(clash)} holds ${protocol.toUpperCase()} ${formatEndpoint(clash)}, and the agent needs ${formatEndpoint(wanted)}`,
        fix,
      );
    }
  }
  if (dns.length > 0 && report.findings.length === before)
    report.pass('no other program holds a port that the agent needs');
}
