import type { NameSet } from '../config/model.js';
import { replacer } from '../stages/rewrite.js';
import { isWithinAny, type Name } from '../wire/name.js';

/** Returns the test of whether a name is in the set. Its cost does not grow with the number of names and zones. */
export function nameSetMatcher({ names = [], zones = [], matches = [] }: NameSet): (name: Name) => boolean {
  const [exact, suffixes] = [new Set([...names, ...zones]), new Set(zones)];
  const patterns = matches.map((match) => ({ zones: match.zones, replace: replacer(match, '') }));
  if (suffixes.has('.')) return () => true;
  return (name) => {
    if (exact.has(name)) return true;
    for (let dot = name.indexOf('.'); suffixes.size > 0 && dot < name.length - 1; dot = name.indexOf('.', dot + 1))
      if (suffixes.has(name.slice(dot + 1))) return true;
    return patterns.some((pattern) => isWithinAny(name, pattern.zones) && pattern.replace(name) !== undefined);
  };
}
