import { OperatorError } from '../base/errors.js';
import { sizeOf } from '../base/files.js';
import type { ManifestObject } from '../base/manifest.js';
import { pauseIfDue } from '../base/slices.js';
import { quote } from '../base/text.js';
import { KIB, MIB } from '../base/units.js';
import { readManifestFile } from '../kube/manifest-file.js';
import { NeedsWholeFile, streamManifestFile } from '../kube/manifest-stream.js';
import { type ClusterObject, costOf, KINDS, type Kind } from './objects.js';
import { type Slimmed, type SlimOptions, slim } from './slim.js';
import { slipFinder } from './slips.js';

/** A smaller file is parsed in one step. So is a pipe, which has no size and cannot be read twice. */
const MIN_STREAMED_BYTES = 32 * KIB;
const MAX_KINDS_NAMED = 5;

/** A resolver needs this much memory beside its records. */
const BASE_BYTES = 72 * MIB;
/** Parsing YAML in one step takes this many times its size. */
const MEMORY_PER_PARSED_BYTE = 12;

/** A sink takes the objects of one reading of a file. */
export interface RecordsSink {
  add(kind: Kind, key: string, object: ClusterObject): void;
  onFault(kind: Kind, slimmed: Slimmed, place: string): void;
}

interface RecordsReading<Sink> {
  readonly sink: Sink;
  /** About how much memory a process needs to serve these records. */
  readonly neededBytes: number;
  /** The warning says which kinds of object in the file give no records. */
  readonly warning: string | undefined;
}

interface ReadOptions<Sink> {
  readonly filter: SlimOptions;
  readonly memoryLimit: number | undefined;
  /** A file that turns out to need parsing in one step is read again, into a new sink. */
  newSink(): Sink;
}

function doesNotFit(path: string, limit: number, neededBytes: number, otherFix: string): OperatorError {
  // The advice leaves room for a reload and for the cache.
  const advice = `raise resources.limits.memory to ${64 * Math.ceil((1.5 * neededBytes) / MIB / 64)}Mi`;
  return new OperatorError(
    `${path} cannot fit in the memory limit of ${Math.round(limit / MIB)} MiB. Fix: ${advice}, or ${otherFix}`,
  );
}

async function collect<Sink extends RecordsSink>(
  path: string,
  batches: AsyncIterable<ManifestObject[]> | Iterable<ManifestObject[]>,
  { filter, memoryLimit = Number.POSITIVE_INFINITY, newSink }: ReadOptions<Sink>,
): Promise<RecordsReading<Sink>> {
  const sink = newSink();
  const seen = new Map(KINDS.map((kind) => [kind, new Set<string>()]));
  const slipIn = new Map(KINDS.map((kind) => [kind, slipFinder(kind)]));
  const options = { ...filter, isFromFile: true };
  const otherKinds = new Set<string>();
  let neededBytes = BASE_BYTES;
  let count = 0;
  // A few records make no difference to whether a process fits.
  const room = Math.max(memoryLimit, BASE_BYTES + MIB);
  for await (const batch of batches) {
    for (const { kind: written, value } of batch) {
      count++;
      const kind = KINDS.find((known) => known === written);
      if (!kind && otherKinds.size < MAX_KINDS_NAMED) otherKinds.add(written);
      if (!kind) continue;
      const slimmed = slim(kind, value, options);
      const { key, object } = slimmed;
      const isRepeated = key !== undefined && seen.get(kind)?.has(key);
      const faults = [
        slipIn.get(kind)?.(value),
        slimmed.fault,
        isRepeated && 'it is given twice, and the last one counts',
      ];
      const fault = faults.filter(Boolean).join('; ');
      if (fault) sink.onFault(kind, { ...slimmed, fault }, `${path}: object ${count}: `);
      if (object && !isRepeated) neededBytes += costOf(object);
      // Past the limit the rest is only counted, so that the error can say how much is needed.
      if (key !== undefined && object && neededBytes <= room) {
        seen.get(kind)?.add(key);
        sink.add(kind, key, object);
      }
      const pause = pauseIfDue();
      if (pause) await pause;
    }
  }
  if (neededBytes > room) throw doesNotFit(path, memoryLimit, neededBytes, 'give it fewer objects');
  const named = [...otherKinds].map(quote).join(', ');
  const warning = `${path}: objects of kind ${named} give no records; these do: ${KINDS.join(', ')}`;
  return { sink, neededBytes, warning: named ? warning : undefined };
}

/** Reads a file for `--records`. Throws if it cannot be parsed, or if its records cannot fit in the memory limit. */
export async function readRecordsFile<Sink extends RecordsSink>(
  path: string,
  options: ReadOptions<Sink>,
): Promise<RecordsReading<Sink>> {
  const size = sizeOf(path);
  try {
    if (size >= MIN_STREAMED_BYTES) return await collect(path, streamManifestFile(path), options);
  } catch (error) {
    if (!(error instanceof NeedsWholeFile)) throw error;
    const { memoryLimit = Number.POSITIVE_INFINITY } = options;
    const neededBytes = BASE_BYTES + MEMORY_PER_PARSED_BYTE * size;
    if (size > MIB && neededBytes > memoryLimit)
      throw doesNotFit(path, memoryLimit, neededBytes, 'write it as "kubectl get -o yaml" does, with no anchors');
  }
  return collect(path, [readManifestFile(path)], options);
}
