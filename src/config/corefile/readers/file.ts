import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { UnreadableFile } from '../../../base/files.js';
import { inSlices } from '../../../base/slices.js';
import type { Name } from '../../../wire/name.js';
import { type Diagnostic, Diagnostics } from '../../diagnostics.js';
import { parseZoneFile } from '../../zone-file.js';
import type { Block, Directive } from '../directive.js';

const MAX_FILE_ZONES = 2000;

/** Every reload reads the Corefile again, and parsing a large zone each time would waste CPU. */
const knownFaults = new LRUCache<string, Diagnostic[]>({ max: 64 });

async function faultsOf(text: string, path: string, origin: Name): Promise<Diagnostic[]> {
  const key = [createHash('sha256').update(text).digest('hex'), origin, path].join(' ');
  const known = knownFaults.get(key);
  if (known) return known;
  const diagnostics = new Diagnostics();
  await inSlices(parseZoneFile(text, path, origin, diagnostics));
  knownFaults.set(key, diagnostics.list());
  return diagnostics.list();
}

/** The file is checked with the Corefile, so that `validate` reports its faults too. */
async function checkFile(directive: Directive, path: string, origins: readonly Name[]): Promise<void> {
  const { options, diagnostics } = directive.context;
  try {
    const text = options.sources.read(path);
    for (const origin of origins)
      for (const fault of await faultsOf(text, path, origin))
        diagnostics[fault.severity](fault, fault.message, fault.fix ?? '');
  } catch (error) {
    if (!(error instanceof UnreadableFile)) throw error;
    // As in CoreDNS, a file that is not there yet fails only its own zone.
    if (error.missing) directive.requireFile(path, 'warn');
    else directive.fail(error.message, 'check the file, or forward its zone to an authoritative server');
  }
}

export async function readFile(directive: Directive, { zone }: Block): Promise<void> {
  const path = directive.path('a zone file');
  const origins = directive.zones(directive.context.zones);
  let fallthrough: readonly Name[] = [];
  const alwaysWatched = (option: Directive) => option.withoutEffect('a change is applied within a second');
  directive.options({
    fallthrough(option) {
      fallthrough = option.zones(['.']);
    },
    reload: alwaysWatched,
    reload_by_mtime: alwaysWatched,
    upstream: (option) => option.withoutEffect('aliases are followed through this server'),
    transfer: (option) => option.unsupported('remove it: zone transfers are refused'),
  });
  const named = new Set(origins);
  const kept = zone.files?.filter(({ origin }) => !named.has(origin)) ?? [];
  if (kept.length < (zone.files?.length ?? 0)) directive.warn('it replaces an earlier file of its zone', 'keep one');
  // Each zone has the file's records under its own name, so the file is read once for each.
  if (kept.length + origins.length > MAX_FILE_ZONES) {
    directive.fail(`this block has over ${MAX_FILE_ZONES} zones from files`, 'give some zones a block of their own');
    return;
  }
  await checkFile(directive, path, origins);
  const added = origins.map((origin) => ({ path, origin, fallthrough }));
  // The zone with the longest name is asked first.
  zone.files = [...kept, ...added].sort((left, right) => right.origin.length - left.origin.length);
}
