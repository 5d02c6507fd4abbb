import { readPieces } from '../base/files.js';
import { flatten, kindOf, type ManifestObject } from '../base/manifest.js';
import { pauseIfDue } from '../base/slices.js';
import { JsonCutter } from './cut/json-cutter.js';
import { type Cutter, MAX_PIECE_BYTES, type Piece } from './cut/piece.js';
import { YamlCutter } from './cut/yaml-cutter.js';
import { holdsNoObject, MAX_MANIFEST_BYTES, ManifestSyntaxError, parseDocuments } from './manifest-file.js';

/** The file may be valid, but its objects cannot be parsed one by one. */
export class NeedsWholeFile extends Error {}

/** An alias or a directive belongs with text that is in another piece. */
const SPANS_PIECES = /alias|directives end mark/;
/** YAML allows comments and document marks in JSON, and a bracket or a quote in one misleads the cutter. */
const BEYOND_JSON = /^\s*(#|---)/m;

async function* piecesOf(path: string): AsyncGenerator<{ piece: Piece; isJson: boolean }> {
  let cutter: Cutter | undefined;
  const label = (piece: Piece) => ({ piece, isJson: cutter instanceof JsonCutter });
  for await (const chunk of readPieces(path, MAX_MANIFEST_BYTES)) {
    cutter ??= /^\s*(\[\s*)?\{\s*"/.test(chunk) ? new JsonCutter() : new YamlCutter();
    yield* cutter.push(chunk).map(label);
    if (cutter.pendingBytes > MAX_PIECE_BYTES) throw new NeedsWholeFile();
  }
  yield* cutter?.end().map(label) ?? [];
}

function parsePiece({ text, lineOf }: Piece, isJson: boolean, path: string): unknown[] {
  try {
    return parseDocuments(text, path, lineOf);
  } catch (error) {
    if (!(error instanceof ManifestSyntaxError)) throw error;
    throw SPANS_PIECES.test(error.reason) || (isJson && BEYOND_JSON.test(text)) ? new NeedsWholeFile() : error;
  }
}

/** Yields what `readManifestFile` returns, a few objects at a time, with pauses for queries. */
export async function* streamManifestFile(path: string): AsyncGenerator<ManifestObject[]> {
  /** These items take their kind from a list that gives it only after them. */
  let unnamed: unknown[] = [];
  let [hasDocument, hasObject, hasKind] = [false, false, false];
  for await (const { piece, isJson } of piecesOf(path)) {
    for (const value of parsePiece(piece, isJson, path)) {
      let objects: ManifestObject[];
      if (piece.envelope === undefined) {
        objects = [...flatten(unnamed, kindOf(value)), ...flatten(value)];
        unnamed = [];
        hasDocument = true;
      } else {
        const listKind = /\bkind["']?\s*:\s*["']?(\w*List)\b/.exec(piece.envelope)?.[1];
        objects = flatten(value, listKind);
        for (const object of listKind ? [] : objects) if (object.kind === '') unnamed.push(object.value);
        if (!listKind) objects = objects.filter(({ kind }) => kind !== '');
      }
      hasObject ||= objects.length > 0;
      hasKind ||= objects.some(({ kind }) => kind !== '');
      yield objects;
    }
    await pauseIfDue();
  }
  if (!hasDocument || (hasObject && !hasKind)) throw holdsNoObject(path);
}
