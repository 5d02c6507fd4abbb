import { OperatorError } from '../../base/errors.js';
import { MISSING_FILE } from '../../base/files.js';
import type { MaybeAsync } from '../../base/maybe-async.js';
import { inSlices, mapInSlices } from '../../base/slices.js';
import { Diagnostics, formatDiagnostic } from '../../config/diagnostics.js';
import type { FileSnapshot } from '../../config/files.js';
import type { ZoneFileConfig } from '../../config/model.js';
import { parseZoneFile } from '../../config/zone-file.js';
import type { ResourceKind } from '../../resources/resources.js';
import { type Answer, failure, makeAnswer, mapAnswer, remakeAnswer } from '../../wire/answer.js';
import { isWithinAny, type Name, overlaps, suffixesOf } from '../../wire/name.js';
import { Rcode } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import { followAlias } from '../alias.js';
import type { StageDescriptor } from '../descriptor.js';
import type { Resolver } from '../stage.js';
import { Zone, type ZoneLookup } from './zone.js';

export interface FileSpec {
  readonly files: readonly ZoneFileConfig[];
  /** Several zones may have one file, which is here once. */
  readonly snapshots: readonly FileSnapshot[];
}

const parsedZones: ResourceKind<{ readonly file: FileSnapshot; readonly origin: Name }, Zone | undefined> = {
  name: 'zone file',
  async open({ file: { path, text, fault }, origin }) {
    if (fault === MISSING_FILE) return undefined;
    if (fault) throw new OperatorError(`cannot read ${path}: ${fault}`);
    const diagnostics = new Diagnostics();
    const records = await inSlices(parseZoneFile(text, path, origin, diagnostics));
    if (diagnostics.errorCount > 0) throw new OperatorError(diagnostics.list().map(formatDiagnostic).join('\n'));
    return inSlices(Zone.of(origin, records));
  },
};

/** The zones of one block's files, which all its keys share. */
const fileZones: ResourceKind<FileSpec, Map<Name, ZoneFileConfig & { zone: Zone | undefined }>> = {
  name: 'zone files',
  async open({ files, snapshots }, { use }) {
    const byPath = new Map(snapshots.map((snapshot) => [snapshot.path, snapshot]));
    const zones = await mapInSlices(files, async (config) => {
      const file = byPath.get(config.path);
      const zone = file && (await use(parsedZones, { file, origin: config.origin }));
      return [config.origin, { ...config, zone }] as const;
    });
    return new Map(zones);
  },
};

function respond(query: Query, { flags, leaving, ...sections }: ZoneLookup, lookUp: Resolver): MaybeAsync<Answer> {
  const question = query.spelledQuestion;
  if (!leaving) return makeAnswer(question, flags, sections, 'file');
  return mapAnswer(followAlias(query, leaving, lookUp, 'file'), (followed) => {
    const rest = followed.decode();
    if (rest.answers.length === 0) return followed;
    const answers = [...(sections.answers ?? []).slice(0, -1), ...rest.answers];
    const authority = rest.authority.length > 0 ? rest.authority : (sections.authority ?? []);
    return remakeAnswer(followed, question, rest.flags, { ...rest, answers, authority });
  });
}

export const file: StageDescriptor<FileSpec> = {
  name: 'file',
  plan({ files }, { facts }) {
    const paths = new Set(files?.map(({ path }) => path));
    return files ? [{ files, snapshots: Array.from(paths, (path) => facts.files.lastingSnapshot(path)) }] : [];
  },
  followsAliases: () => true,
  mayAnswerIn: ({ files }, domain) => files.some(({ origin }) => overlaps(origin, domain)),
  async build(spec, { tx, lookUp }) {
    const zones = await tx.use(fileZones, spec);
    return (next) => (query) => {
      for (const { zone, path, fallthrough } of suffixesOf(query.name).flatMap((origin) => zones.get(origin) ?? [])) {
        if (!zone) return failure(Rcode.SERVFAIL, 'file', `there is no file ${path}`);
        const lookup = zone.lookUp(query.name, query.type);
        if (!lookup.isVacant || !isWithinAny(query.name, fallthrough)) return respond(query, lookup, lookUp);
      }
      return next(query);
    };
  },
};
