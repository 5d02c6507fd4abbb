import { plural } from '../../base/text.js';
import type { Survey } from '../../config/corefile/survey.js';
import { realSources } from '../../config/sources.js';
import type { ClusterReader } from '../../kube/cluster-reader.js';
import type { Name } from '../../wire/name.js';
import { viewOfCoreDns } from '../doctor/cluster/views.js';
import { Services } from '../doctor/dns-services.js';
import type { Report } from '../report.js';
import { corefileQuestions } from './corefile-questions.js';
import type { Found } from './questions.js';
import { readClusterObjects, readFileObjects, recordQuestions } from './record-questions.js';

/** A file is read in place of the cluster's own objects. */
interface QuestionSources {
  readonly records: string | undefined;
  readonly corefile: string | undefined;
  readonly domain: Name;
  /** Throws if there is no way to the API server. */
  cluster(): Promise<ClusterReader>;
}

const COREFILE = "the names in the cluster's Corefile";

async function readCorefile({ corefile: file, domain: clusterDomain, cluster }: QuestionSources) {
  if (file !== undefined) return corefileQuestions({ file, clusterDomain, privatePaths: [] }, realSources);
  const reader = await cluster();
  const { source, sources } = await viewOfCoreDns(reader, await new Services(reader).kubeDns(), clusterDomain);
  return corefileQuestions(source, sources);
}

/** Finds the questions that are the same for every node. What cannot be read is reported, and left out. */
export async function findQuestions(
  sources: QuestionSources,
  report: Report,
): Promise<{ found: Found; survey?: Survey }> {
  const { records, domain, cluster } = sources;
  const [objects = [], corefile] = await Promise.all([
    records === undefined
      ? report.attempt("the cluster's Services", async () => readClusterObjects(await cluster()))
      : readFileObjects(records),
    sources.corefile === 'none'
      ? report.leaveOut(COREFILE, '--cluster-corefile none')
      : report.attempt(COREFILE, () => readCorefile(sources)),
  ]);
  const { survey, questions, patterns = 0 } = corefile ?? {};
  if (survey?.fault) report.skip(COREFILE, survey.fault);
  if (patterns > 0)
    report.skip(
      `the names that match ${plural(patterns, 'pattern')} of the Corefile`,
      'only those in a cache or in --names are asked',
    );
  return { found: { ...recordQuestions(objects, domain), corefile: survey?.fault ? [] : questions }, survey };
}
