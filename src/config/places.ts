import { printable } from '../base/text.js';
import type { SourcePosition } from './diagnostics.js';

// Lines are kept beside the model, because moving a line must change neither a hash nor a cache.

export const BUILT_IN_FILE = 'built-in';

const positions = new WeakMap<object, SourcePosition>();

/** Notes where a part of the model was written, unless that is known already. */
export function writtenAt<Part extends object>(position: SourcePosition, part: Part): Part {
  if (!positions.has(part)) positions.set(part, position);
  return part;
}

/** Returns `FILE:LINE`. A part that nobody wrote has no place. */
export function placeOfPart(part: object | undefined): string | undefined {
  const position = part && positions.get(part);
  return position && position.file !== BUILT_IN_FILE ? printable(`${position.file}:${position.line}`) : undefined;
}
