import { OperatorError } from '../../base/errors.js';
import { MISSING_FILE } from '../../base/files.js';
import type { MaybeAsync } from '../../base/maybe-async.js';
import { inSlices } from '../../base/slices.js';
import { Diagnostics, formatDiagnostic } from '../../config/diagnostics.js';
import type { FileSnapshot } from '../../config/files.js';
import type { ZoneFileConfig } from '../../config/model.js';
import { parseZoneFile } from '../../config/zone-file.js';
import type { ResourceKind } from '../../resources/resources.js';
import { type Answer, failure, makeAnswer, mapAnswer, remakeAnswer } from '../../wire/answer.js';
import { isWithin, isWithinAny, type Name, overlaps } from '../../wire/name.js';
import { Rcode } from '../../wire/protocol.js';
import type { Query } from '../../wire/query.js';
import { followAlias } from '../alias.js';
import type { StageDescriptor } from '../descriptor.js';
import type { Resolver } from '../stage.js';
import { Zone, type ZoneLookup } from './zone.js';

interface FileSpec extends ZoneFileConfig {
  readonly file: FileSnapshot;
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

/** As in CoreDNS, a zone whose file has gone keeps the records that it last had. */
const servedZones: ResourceKind<Pick<ZoneFileConfig, 'path' | 'origin'>, { zone?: Zone }> = {
  name: 'served zone file',
  open: () => ({}),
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
  plan: ({ files = [] }, { facts }) => files.map((config) => ({ ...config, file: facts.files.snapshot(config.path) })),
  followsAliases: () => true,
  mayAnswerIn: ({ origin }, domain) => overlaps(origin, domain),
  async build({ file: snapshot, path, origin, fallthrough }, { tx, lookUp }) {
    const served = await tx.use(servedZones, { path, origin });
    const zone = (await tx.use(parsedZones, { file: snapshot, origin })) ?? served.zone;
    tx.onCommit(() => {
      served.zone = zone;
    });
    return (next) => (query) => {
      if (!isWithin(query.name, origin)) return next(query);
      if (!zone) return failure(Rcode.SERVFAIL, 'file', `there is no file ${path}`);
      const lookup = zone.lookUp(query.name, query.type);
      return lookup.isVacant && isWithinAny(query.name, fallthrough) ? next(query) : respond(query, lookup, lookUp);
    };
  },
};
