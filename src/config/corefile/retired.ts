import { isLoopback } from '../../base/address.js';
import { formatDiagnostic } from '../diagnostics.js';
import type { ZoneConfig } from '../model.js';
import { SYSTEM_RESOLV_CONF } from '../resolv-conf.js';
import type { Sources } from '../sources.js';
import {
  ClusterCorefile,
  type CorefileSource,
  describe,
  nameOf,
  remarkOf,
  type ServerBlock,
} from './cluster-corefile.js';
import { PROCESS } from './known-forms.js';
import type { Objection } from './survey.js';
import type { Statement } from './syntax.js';

/** The cluster's Corefile, to be run by the resolver because there is no CoreDNS. */
export interface RetiredCorefile {
  /** The blocks without the lines that we cannot run. */
  readonly zones: readonly ZoneConfig[];
  readonly faults: readonly string[];
  /** These lines can be run, but they may need something that only CoreDNS's pod had. */
  readonly objections: readonly Objection[];
}

const FIX = 'Fix: remove it, or keep CoreDNS and give its address in --kube-dns';

export async function readRetiredCorefile(source: CorefileSource, sources: Sources): Promise<RetiredCorefile> {
  const corefile = await ClusterCorefile.read(source, sources, false);
  if (corefile.fault !== undefined) return { zones: [], faults: [corefile.fault], objections: [] };
  const zones: ZoneConfig[] = [];
  const faults = [...corefile.doubts];
  const objections: Objection[] = [];
  const object = (directive: string, line: Statement, remark: string): number =>
    objections.push({ directive, message: describe(line, remark) });

  const isRunnable = async (line: Statement, block: ServerBlock): Promise<boolean> => {
    const { zone, diagnostics, doubt } = await corefile.readLines([line], block);
    const error = diagnostics.find(({ severity }) => severity === 'error');
    const fault = doubt ?? (error && remarkOf(error));
    if (fault !== undefined) faults.push(describe(line, fault));
    const targets = zone.forwards.flatMap(({ to }) => to);
    if (targets.some((target) => target.kind === 'server' && isLoopback(target.address)))
      object('forward', line, "it leads to a server in CoreDNS's own pod");
    if (targets.some(({ kind }) => kind === 'node') && corefile.isPrivate(SYSTEM_RESOLV_CONF))
      object('forward', line, "CoreDNS's name servers may not be the node's");
    return fault === undefined;
  };

  for (const key of corefile.encrypted) object('bind', key, 'the resolver serves plain DNS only');
  for (const block of corefile.blocks) {
    const view = block.siblings.get('view');
    if (view) faults.push(describe(view, 'this plugin of CoreDNS is not supported'));
    else if (!block.isMain) object('bind', block.statement, 'the resolver serves one port, on one address');
    if (!block.isMain) continue;
    const lines: Statement[] = [];
    for (const line of block.lines)
      if (!PROCESS.includes(nameOf(line)) && (await isRunnable(line, block))) lines.push(line);
    const { zone, diagnostics } = await corefile.readLines(lines, block);
    faults.push(...diagnostics.filter(({ severity }) => severity === 'error').map(formatDiagnostic));
    zones.push(...block.zones.map((name) => ({ ...zone, name })));
  }
  return { zones, faults: faults.map((fault) => `${fault}. ${FIX}`), objections };
}
