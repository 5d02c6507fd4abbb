export type FilterKey = 'deny' | 'allow' | 'seeNamespaces';

/** One filter's reason to deny a query. */
export interface Verdict {
  readonly filter: string;
  readonly isEnforced: boolean;
  readonly key: FilterKey;
  /** The lookup loses nothing by the denial, as with a miss on its search list. Such a verdict is not counted. */
  readonly isNeedless: boolean;
  /** The denied domain is on this line of a list file, or has this place among the filter's own, counted from 1. */
  readonly entry?: { readonly file: string | undefined; readonly position: number };
  /** The verdict is on a name that the answer leads to. */
  readonly target?: string | undefined;
}
