import { canonicalIp } from '../../base/address.js';
import { OperatorError } from '../../base/errors.js';
import { readPieces } from '../../base/files.js';
import { FENCE_LEFT, LineReader, quote, suggest } from '../../base/text.js';
import { MIB } from '../../base/units.js';
import { formatDiagnostic } from '../../config/diagnostics.js';
import { isValidName, parseName, reverseName } from '../../wire/name.js';
import { Type, types } from '../../wire/protocol.js';
import type { NamedType } from './questions.js';

const MAX_FILE_BYTES = 1024 * MIB;
const MAX_LINE_LENGTH = MIB;
export const MAX_NAMED_QUESTIONS = 100_000;

/** The common format of `log`. A collector may have put text before it, or wrapped it in JSON. */
const LOGGED_QUERY = /"([A-Z][\w-]{0,15})\sIN\s(\S{1,1024})\s(?:udp|tcp)\s/;
const LOG_LINE = /\[(INFO|WARNING|ERROR|DEBUG)\]|^CoreDNS-/;

type Fault = readonly [message: string, fix: string];

function readLogged([, typeText, written]: RegExpExecArray): NamedType[] {
  const [name, type] = [written.toLowerCase(), types.parse(typeText)];
  // CoreDNS escapes odd bytes in a way of its own, and JSON escapes that again.
  return type !== undefined && isValidName(name) && !name.includes('\\') ? [{ name, type }] : [];
}

function readListed(line: string): NamedType[] | { fault: Fault } {
  const words = line
    .replace(/(^|\s)[#;].*/, '')
    .trim()
    .split(/\s+/);
  const [written, typeText, extra] = words.filter((word, index) => index === 0 || word.toUpperCase() !== 'IN');
  if (written === '') return [];
  if (/^(```|~~~)/.test(written)) return { fault: [FENCE_LEFT, 'remove that line, and the one that closes it'] };
  const address = canonicalIp(written);
  const name = address ? reverseName(address) : !written.includes('/') && parseName(written);
  if (!name) {
    const fix = 'write one name on each line, such as api.example.com; international names go in their xn-- form';
    return { fault: [`${quote(written)} is not a domain name`, fix] };
  }
  if (typeText === undefined) return (address ? [Type.PTR] : [Type.A, Type.AAAA]).map((type) => ({ name, type }));
  const type = types.parse(typeText);
  if (extra !== undefined || (type === undefined && typeText.includes('.')))
    return { fault: [`${quote(line.trim())} is more than a name and a type`, 'write one name on each line'] };
  return type === undefined
    ? { fault: [`${quote(typeText)} is not a record type`, suggest(typeText, types.names)] }
    : [{ name, type }];
}

async function* linesOf(path: string): AsyncGenerator<string[]> {
  const reader = new LineReader();
  for await (const piece of readPieces(path, MAX_FILE_BYTES)) {
    yield reader.push(piece);
    if (reader.rest.length > MAX_LINE_LENGTH)
      throw new OperatorError(`cannot read ${path}: it has a line of over 1 MiB`);
  }
  yield [reader.rest];
}

/** Reads a list of names, or the log of CoreDNS or of an agent. A log's other lines are passed over. */
export async function readNamesFile(path: string): Promise<NamedType[]> {
  const [logged, listed] = [new Map<string, NamedType>(), new Map<string, NamedType>()];
  let line = 0;
  let isLog = false;
  let slip: { line: number; fault: Fault } | undefined;
  const refuse = (at: number, [message, fix]: Fault) =>
    new OperatorError(formatDiagnostic({ file: path, line: at, severity: 'error', message, fix }));
  for await (const lines of linesOf(path)) {
    for (const text of lines) {
      line++;
      const query = LOGGED_QUERY.exec(text);
      isLog ||= query !== null || (LOG_LINE.test(text) && !/^\s*[#;]/.test(text));
      const read = query ? readLogged(query) : isLog ? [] : readListed(text);
      if ('fault' in read) slip ??= { line, fault: read.fault };
      else for (const each of read) (query ? logged : listed).set(`${each.name} ${each.type}`, each);
      if (Math.max(logged.size, listed.size) > MAX_NAMED_QUESTIONS)
        throw refuse(line, [
          `there are over ${MAX_NAMED_QUESTIONS} different questions`,
          'cut the file before this line',
        ]);
    }
  }
  if (isLog && logged.size === 0)
    throw refuse(1, [
      'it is a log without a query in the usual format',
      'add the line "log" to the Corefile, and save the log again',
    ]);
  if (isLog) return [...logged.values()];
  if (slip) throw refuse(slip.line, slip.fault);
  if (listed.size === 0) throw refuse(1, ['it holds no name', 'write one name on each line']);
  return [...listed.values()];
}
