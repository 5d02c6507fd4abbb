import { isFields } from '../slim.js';
import { type Api, readAll } from './client.js';

/** A page of this size parses in a few milliseconds, so queries never wait long. */
const PAGE_SIZE = 250;
const LIST_SILENCE_MS = 15_000;

export interface Page {
  readonly items: readonly unknown[];
  readonly resourceVersion: string;
}

/** The pages of one consistent list. The path may already hold parameters. */
export async function* listPages(api: Api, path: string, signal?: AbortSignal): AsyncGenerator<Page> {
  let token = '';
  do {
    const parameters = `${path.includes('?') ? '&' : '?'}limit=${PAGE_SIZE}${token && `&continue=${encodeURIComponent(token)}`}`;
    const page: unknown = JSON.parse(await readAll(await api.open(path + parameters, LIST_SILENCE_MS, signal)));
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
