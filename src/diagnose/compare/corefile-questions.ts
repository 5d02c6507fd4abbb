import { dirname } from 'node:path';
import { atOnce } from '../../base/slices.js';
import { ClusterCorefile, type CorefileSource } from '../../config/corefile/cluster-corefile.js';
import { namesWithin, type Survey, surveyCorefile } from '../../config/corefile/survey.js';
import { Diagnostics } from '../../config/diagnostics.js';
import { Files } from '../../config/files.js';
import { hostsLines } from '../../config/hosts-file.js';
import type { RewriteRule, ZoneConfig } from '../../config/model.js';
import type { Sources } from '../../config/sources.js';
import { parseZoneFile } from '../../config/zone-file.js';
import { type Name, reverseName, under } from '../../wire/name.js';
import { Type } from '../../wire/protocol.js';
import { addressType } from '../../wire/records.js';
import { zoneOfMatch } from '../name-match.js';
import { ABSENT_LABEL, type NamedType, questionsOnZone } from './questions.js';

/** A file of hosts or of a zone gives at most this many questions. */
const MAX_FROM_FILE = 5000;

export interface CorefileQuestions {
  readonly survey: Survey;
  readonly questions: readonly NamedType[];
  /** How many lines match names by a pattern, from which no real name can be told. */
  readonly patterns: number;
}

/** A rule that leads into the cluster's names is asked for the name that it turns into the API server's. */
function rewritten(rule: RewriteRule, domain: Name): Name[] {
  if (!('match' in rule)) return [];
  const { kind, text } = rule.match;
  const known = under(domain, 'kubernetes.default.svc');
  if (kind === 'exact') return [text];
  const isReversible = kind === 'suffix' && rule.field === 'name' && known.endsWith(rule.to);
  return isReversible ? [known.slice(0, -rule.to.length) + text] : [];
}

function questionsIn(zone: ZoneConfig, { file, clusterDomain }: CorefileSource, files: Files): NamedType[] {
  // Only the Corefile's own directory holds what CoreDNS's pod has.
  const read = (path: string | undefined): string => (path?.startsWith(dirname(file)) ? files.snapshot(path).text : '');
  const hosts = [zone.hosts?.entries ?? [], ...hostsLines([read(zone.hosts?.file)], () => undefined)].flat();
  const records = (zone.files ?? []).flatMap(({ path, origin }) =>
    atOnce(parseZoneFile(read(path), path, origin, new Diagnostics())).slice(0, MAX_FROM_FILE),
  );
  return [
    ...hosts.slice(0, MAX_FROM_FILE / 2).flatMap(({ name, address }) => [
      { name, type: addressType(address) },
      { name: reverseName(address), type: Type.PTR },
    ]),
    ...records,
    ...zone.rewrites.flatMap((rule) => rewritten(rule, clusterDomain)).map((name) => ({ name, type: Type.A })),
    ...zone.templates.flatMap(({ zones, type }) =>
      zones.map((name) => ({ name: under(name, ABSENT_LABEL), type: type === Type.ANY ? Type.A : type })),
    ),
  ].map(({ name, type }) => ({ name: name.replace(/^\*\./, `${ABSENT_LABEL}.`), type }));
}

/** Finds each zone and name that the cluster's Corefile holds, also in lines that only CoreDNS can run. */
export async function corefileQuestions(source: CorefileSource, sources: Sources): Promise<CorefileQuestions> {
  const survey = await surveyCorefile(source, sources);
  const corefile = await ClusterCorefile.read(source, sources, true);
  const files = new Files(sources);
  const named: NamedType[][] = [];
  for (const block of corefile.blocks)
    for (const line of block.lines)
      named.push(questionsIn((await corefile.readLines([line], block)).zone, source, files));
  const claimed = survey.zones.flatMap(({ name, claims }) => claims.map(({ names }) => namesWithin(names, name)));
  const matches = claimed.flatMap((set) => set.matches);
  const zones = [
    ...survey.zones.map(({ name }) => name),
    ...claimed.flatMap((set) => set.zones),
    ...matches.map(zoneOfMatch),
  ];
  return { survey, questions: [...named.flat(), ...zones.flatMap(questionsOnZone)], patterns: matches.length };
}
