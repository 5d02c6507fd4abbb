import { isFields } from '../base/fields.js';
import type { Api } from './client.js';
import { ListReader } from './list-reader.js';
import { MAGIC, type Schema } from './protobuf.js';
import { ProtobufListReader } from './protobuf-list-reader.js';

const PAGE_SIZE = 250;
const LIST_SILENCE_MS = 15_000;

/** Some items of a list. Only the end of a page gives the list's version. */
export interface ListPart {
  readonly items: readonly unknown[];
  readonly resourceVersion?: string;
}

export interface ListOptions {
  readonly signal?: AbortSignal;
  /** A schema has the list asked for in protobuf, which costs both ends far less. Items then have only its fields. */
  readonly schema?: Schema;
  /** The server may answer from its cache, which spares etcd but may be behind. */
  readonly mayBeStale?: boolean;
  /** The hook runs when a page after the first is refused. It resolves when that page should be asked for again, or throws. */
  readonly beforeRetry?: (error: unknown, failures: number) => Promise<void>;
}

async function openPage(
  api: Api,
  path: string,
  { signal, schema, beforeRetry }: ListOptions,
): Promise<AsyncIterable<string>> {
  for (let failures = 1; ; failures++) {
    try {
      return await api.open(path, LIST_SILENCE_MS, signal, schema !== undefined);
    } catch (error) {
      if (!beforeRetry) throw error;
      await beforeRetry(error, failures);
    }
  }
}

/** Yields one consistent list, in parts as they arrive. The path may already hold parameters. */
export async function* readList(api: Api, path: string, options: ListOptions = {}): AsyncGenerator<ListPart> {
  const paged = `${path}${path.includes('?') ? '&' : '?'}limit=${PAGE_SIZE}`;
  const { schema, mayBeStale } = options;
  let token = '';
  do {
    const body = await (token === ''
      ? openPage(api, mayBeStale ? `${paged}&resourceVersion=0` : paged, { ...options, beforeRetry: undefined })
      : openPage(api, `${paged}&continue=${encodeURIComponent(token)}`, options));
    let reader: ListReader | ProtobufListReader | undefined;
    for await (const chunk of body) {
      reader ??= schema && chunk[0] === MAGIC[0] ? new ProtobufListReader(schema) : new ListReader();
      yield { items: reader.push(chunk) };
    }
    const page = reader?.end();
    const { metadata, items } = isFields(page) ? page : { metadata: undefined, items: undefined };
    // Taking some other reply for an empty list would delete every record.
    if (
      !isFields(metadata) ||
      typeof metadata.resourceVersion !== 'string' ||
      !(Array.isArray(items) || items === null)
    ) {
      throw new Error('the reply is not a list');
    }
    if (token !== '' && metadata.continue === token) throw new Error('the list does not advance');
    token = typeof metadata.continue === 'string' ? metadata.continue : '';
    yield { items: items ?? [], resourceVersion: metadata.resourceVersion };
  } while (token !== '');
}
