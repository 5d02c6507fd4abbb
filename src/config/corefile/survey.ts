import { dataDigest } from '../../base/digest.js';
import { pauseIfDue } from '../../base/slices.js';
import { isWithin, isWithinAny, type Name, REVERSE_ZONES, zonesWithin } from '../../wire/name.js';
import { bareZone } from '../defaults.js';
import { Files } from '../files.js';
import { type NameSet, namesNetworks, type ZoneConfig } from '../model.js';
import { SYSTEM_RESOLV_CONF } from '../resolv-conf.js';
import { formatServer, parseServer } from '../server-address.js';
import type { Sources } from '../sources.js';
import { parseZones } from '../zone-names.js';
import {
  ClusterCorefile,
  type CorefileSource,
  describe,
  hasVariable,
  nameOf,
  placeOf,
  remarkOf,
  type ServerBlock,
  textOf,
} from './cluster-corefile.js';
import { DIRECTIVES } from './directives.js';
import { BEHIND_RECORDS, dependsOnClient, FORMS, INERT, ZONE_ARGUMENTS } from './known-forms.js';
import type { Statement } from './syntax.js';

/** Names that CoreDNS must answer, because one line of its Corefile may touch them. */
export interface Claim {
  readonly names: NameSet;
  /** The line's place, and why it is not known to be harmless. */
  readonly reason: string;
  /** The line sees only the names that the cluster's records pass on. */
  readonly isBehindRecords?: boolean;
  /** A claim that no single line makes has no line. Only a `forward` has servers. */
  readonly line?: { readonly place: string; readonly directive: string; readonly servers?: readonly string[] };
}

/** A line that does not do with neardns what it did without. The operator can accept it by its directive. */
export interface Objection {
  readonly directive?: string;
  readonly message: string;
}

export interface SurveyedZone {
  readonly name: Name;
  /** The settings that the block's known lines give. */
  readonly settings: ZoneConfig;
  /** A name of the zone that is in no claim takes a shortcut. */
  readonly claims: readonly Claim[];
  /** The place of each directive's last known line. */
  readonly places: Readonly<Partial<Record<string, string>>>;
}

/** Which names of the cluster's Corefile can take a shortcut. It always has the root zone. */
export interface Survey {
  readonly file: string;
  /** A digest of every file that was read for the survey. */
  readonly digest: string;
  readonly zones: readonly SurveyedZone[];
  readonly objections: readonly Objection[];
  /** Why the file cannot be read at all. Every name is then claimed. */
  readonly fault: string | undefined;
  /** The fault is in the file itself, so CoreDNS cannot load it either. */
  readonly isInvalid: boolean;
}

/** Every pattern is tried on every query, so with more than this many their zones are claimed whole. */
const MAX_PATTERNS = 100;

/** Each zone of a block looks at each of its claims. With more than this many pairs, CoreDNS gets the whole block. */
const MAX_CLAIMS = 20_000;

/** Our records hide a namespace altogether. */
const LABELS_SPARE_REVERSE = 'namespace_labels hides no reverse name in CoreDNS';

/** The zones that a line may touch, whatever else it says. */
function reachOf({ words: [name, ...words] }: Statement): Name[] {
  const range = ZONE_ARGUMENTS.get(name.text);
  const named = range ? words.slice(...range).map(({ text }) => parseZones(text)) : [];
  if (named.length === 0) return ['.'];
  // A hosts file answers reverse lookups whatever its zones are.
  return [...named.flatMap((zones) => zones ?? ['.']), ...(name.text === 'hosts' ? REVERSE_ZONES : [])];
}

function serversOf(line: Statement): string[] | undefined {
  const servers = nameOf(line) === 'forward' ? line.words.slice(2).flatMap(({ text }) => parseServer(text) ?? []) : [];
  return servers.length > 0 ? servers.map(formatServer) : undefined;
}

/** Returns what a line of a known form says, or else why it is not one. */
async function readKnown(line: Statement, block: ServerBlock, corefile: ClusterCorefile): Promise<ZoneConfig | string> {
  const name = nameOf(line);
  const form = FORMS.get(name);
  if (hasVariable(textOf(line))) return 'it holds a variable';
  if (!form) return 'CoreDNS runs it';
  if (block.siblings.get(name) !== line && !DIRECTIVES.get(name)?.repeatable) return 'it is given twice';
  const option = line.block?.map(nameOf).find((each) => form.options?.includes(each) === false);
  if (
    name === 'forward' &&
    line.words
      .slice(2)
      .map(({ text }) => text)
      .join() !== SYSTEM_RESOLV_CONF
  )
    return 'it names servers of its own';
  if (name === 'forward' && corefile.isPrivate(SYSTEM_RESOLV_CONF))
    return "CoreDNS's name servers may not be the node's";
  if (option !== undefined) return `its option ${option} may change an answer`;
  const { zone, diagnostics, doubt } = await corefile.readLines([line], block);
  // A warning about the format of a log concerns no answer.
  const fault = diagnostics.find(({ severity }) => severity === 'error' || (severity === 'warning' && name !== 'log'));
  return doubt ?? (fault ? remarkOf(fault) : zone);
}

/** Returns the settings that a block's known lines give together. */
function settingsOf(lines: readonly ZoneConfig[]): ZoneConfig {
  const first = <Field extends keyof ZoneConfig>(field: Field) => lines.find((line) => line[field])?.[field];
  return {
    ...bareZone('.', 'cluster'),
    kubernetes: first('kubernetes'),
    cache: first('cache'),
    maxUdpSize: first('maxUdpSize'),
    acl: first('acl') && lines.flatMap(({ acl = [] }) => acl),
    log: lines.flatMap(({ log }) => log),
    rotate: lines.some(({ rotate }) => rotate),
  };
}

/** The part of a set that lies within a zone. */
export function namesWithin({ names = [], zones = [], matches = [] }: NameSet, zone: Name): Required<NameSet> {
  return {
    names: names.filter((name) => isWithin(name, zone)),
    zones: zonesWithin(zones, zone),
    matches: matches
      .map((match) => ({ ...match, zones: zonesWithin(match.zones, zone) }))
      .filter((match) => match.zones.length > 0),
  };
}

export const coversAll = ({ names }: Claim): boolean => names.zones?.includes('.') === true;

export const isEmptySet = (set: NameSet): boolean => Object.values(set).every(({ length }) => length === 0);

async function surveyBlock(
  block: ServerBlock,
  corefile: ClusterCorefile,
  files: Files,
  objections: Objection[],
): Promise<SurveyedZone[]> {
  const knownLines: ZoneConfig[] = [];
  const claims: Claim[] = [];
  const places: Record<string, string> = {};
  const forwarded: Name[] = [];
  const maxClaims = Math.ceil(MAX_CLAIMS / block.zones.length);
  let patterns = 0;
  for (const line of block.lines) {
    const name = nameOf(line);
    const read = INERT.includes(name) ? undefined : await readKnown(line, block, corefile);
    const namesOf = FORMS.get(name)?.namesOf;
    // A block that we cannot see may take names from this one, so an acl that CoreDNS can run is left to it.
    if (corefile.doubts.length > 0 && typeof read === 'object' && read.acl && !namesNetworks(read.acl)) continue;
    if (typeof read === 'object' && !namesOf) {
      knownLines.push(read);
      places[name] = placeOf(line);
      if (read.kubernetes?.namespaceLabels.length)
        claims.push({ names: { zones: REVERSE_ZONES }, reason: describe(line, LABELS_SPARE_REVERSE) });
      continue;
    }
    if (dependsOnClient(line)) objections.push(objectionTo(line));
    await pauseIfDue();
    if (read === undefined || claims.length > maxClaims) continue;
    if (claims.length === maxClaims) {
      claims.push({ names: { zones: ['.'] }, reason: describe(line, 'its block has too many lines to tell apart') });
      continue;
    }
    const known = typeof read === 'object' ? await namesOf?.(read, files) : undefined;
    patterns += known?.matches?.length ?? 0;
    const names = known && (!known.matches || patterns <= MAX_PATTERNS) ? known : { zones: reachOf(line) };
    const reason = describe(line, typeof read === 'string' ? read : 'CoreDNS runs it');
    const origin = { place: placeOf(line), directive: name, servers: serversOf(line) };
    claims.push({ names, reason, isBehindRecords: BEHIND_RECORDS.includes(name), line: origin });
    if (name !== 'forward') continue;
    for (const zone of reachOf(line)) forwarded.push(zone);
    places[name] = placeOf(line);
  }
  const settings = settingsOf(knownLines);
  const unforwarded = `${placeOf(block.statement)}: no forward leads all its names to the node's servers`;
  return block.zones.map((name) => {
    const rest = isWithinAny(name, forwarded)
      ? []
      : [{ names: { zones: [name] }, reason: unforwarded, isBehindRecords: true }];
    return { name, settings, places, claims: [...claims, ...rest] };
  });
}

function objectionTo(line: Statement): Objection {
  return {
    directive: nameOf(line),
    message: describe(line, 'it depends on who asks, and CoreDNS would see neardns in place of the pod'),
  };
}

export function withClaims(zones: readonly SurveyedZone[], claims: readonly Claim[]): SurveyedZone[] {
  return zones.map((zone) => ({ ...zone, claims: [...claims, ...zone.claims] }));
}

export async function surveyCorefile(source: CorefileSource, sources: Sources): Promise<Survey> {
  const files = new Files(sources);
  const corefile = await ClusterCorefile.read(source, files, true);
  const { fault, doubts, blocks } = corefile;
  const everywhere: Claim[] = (fault === undefined ? doubts : [fault]).map((reason) => ({
    names: { zones: ['.'] },
    reason,
  }));
  const zones: SurveyedZone[] = [];
  const objections: Objection[] = [];
  for (const block of blocks) {
    if (block.isMain) zones.push(...(await surveyBlock(block, corefile, files, objections)));
    else {
      const reason = `${placeOf(block.statement)}: the block has a port, an address or a view of its own`;
      everywhere.push({ names: { zones: block.zones }, reason });
      objections.push(...block.lines.filter((line) => nameOf(line) === 'view').map(objectionTo));
    }
  }
  if (!zones.some(({ name }) => name === '.')) {
    const claims = everywhere.some(coversAll)
      ? []
      : [{ names: { zones: ['.'] }, reason: `${source.file} has no block for the root zone` }];
    // Every distribution's Corefile rotates addresses, so they do unless the blocks that we see say otherwise.
    const rotate = zones.length === 0 || zones.some(({ settings }) => settings.rotate);
    zones.push({ name: '.', settings: { ...bareZone('.', 'cluster'), rotate }, places: {}, claims });
  }
  return {
    file: source.file,
    digest: dataDigest(files.items),
    zones: withClaims(zones, everywhere),
    objections,
    fault,
    isInvalid: corefile.isInvalid,
  };
}
