import { sizeOf } from '../../base/files.js';
import { memoizeWeakly } from '../../base/memoize.js';
import { inSlices } from '../../base/slices.js';
import { MIB } from '../../base/units.js';
import type { Diagnostic } from '../../config/diagnostics.js';
import { FaultyList, listedDomains, MAX_LIST_BYTES } from '../../config/domain-list.js';
import type { FileSnapshot, Files } from '../../config/files.js';
import { DomainSet } from './domain-set.js';

/** A filter's list file, as it is to be served. */
export interface List {
  readonly path: string;
  /** A list that has never been good has no content. */
  readonly content: FileSnapshot | undefined;
  /** Why the file on disk is not that content. */
  readonly fault: Diagnostic | undefined;
}

/** A list is parsed once, to find its faults and to serve it. */
export const domainsIn = memoizeWeakly((content: FileSnapshot) =>
  inSlices(DomainSet.of(listedDomains(content), content.length)),
);

const TOO_LARGE = `with this list, the lists are larger than the limit of ${MAX_LIST_BYTES / MIB} MiB`;

async function faultOf(content: FileSnapshot): Promise<Diagnostic | undefined> {
  try {
    await domainsIn(content);
    return undefined;
  } catch (error) {
    if (!(error instanceof FaultyList)) throw error;
    return error.diagnostic;
  }
}

/** A list that is faulty or gone keeps its last good content. */
export async function readLists(paths: readonly string[], files: Files): Promise<List[]> {
  const lists: List[] = [];
  let room = MAX_LIST_BYTES;
  for (const path of paths) {
    const fits = sizeOf(path) <= room;
    await files.readAhead(path, true, room);
    const fault = fits
      ? await faultOf(files.snapshot(path))
      : new FaultyList(path, 1, TOO_LARGE, 'use fewer or shorter lists').diagnostic;
    const content = files.keep(path, fault === undefined);
    room = Math.max(room - (content?.length ?? 0), 0);
    lists.push({ path, content, fault });
  }
  return lists;
}
