import type { NameSet } from '../config/model.js';
import { type Name, parseName } from '../wire/name.js';

/** Returns the narrowest zone that holds every name that a rule can match. */
export function zoneOfMatch({ kind, text, zones }: Required<NameSet>['matches'][number]): Name {
  const plain = text.replace(/(\\?\.\??)?\$?$/, '').replaceAll('\\.', '.');
  const tail = kind === 'regex' ? /(?:^\^?|\.)((?:[a-z0-9-]+\.)*[a-z0-9-]+)$/.exec(plain)?.[1] : undefined;
  return (tail && parseName(tail)) || (zones.length === 1 ? zones[0] : '.');
}
