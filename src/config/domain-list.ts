import { domainToASCII } from 'node:url';
import { canonicalIp } from '../base/address.js';
import { FENCE_LEFT, numberedLines, quote } from '../base/text.js';
import { MIB } from '../base/units.js';
import type { Name } from '../wire/name.js';
import { MAX_NAME_BYTES } from '../wire/protocol.js';
import type { Diagnostic } from './diagnostics.js';
import type { FileSnapshot } from './files.js';
import { parseZones } from './zone-names.js';

/** All lists together may have this size, which is about 250,000 lines of a hosts file. */
export const MAX_LIST_BYTES = 8 * MIB;

/** The last label is no number, so that an address is not taken for a domain. */
const DOMAIN = /^(?:[\w-]{1,63}\.)*(?!\d+$)[\w-]{1,63}$/;
/** Hosts files begin with the machine's own names. One of them is `local`, which would cover the cluster domain. */
const MACHINE_NAME = /^([^.]+|localhost\.localdomain|[\d.]+)\.?$/i;
/** Comments are ignored, and the marks that pasting and joining files leave. In Adblock, `##` after a domain is no comment. */
const IGNORED = /(^|\s)[#;].*|(?<!#)#(?![#@?$]).*|[\u200b\ufeff]/g;

const OTHER_FORMS: readonly (readonly [pattern: RegExp, fault: string, fix: string])[] = [
  [/^(```|~~~)/, FENCE_LEFT, 'remove that line, and the one that closes it'],
  [/^(\|\||@@|!|\[Adblock)/i, 'it is in the syntax of Adblock', 'take the list as domains or as a hosts file'],
  [/^</, 'it is a web page', 'download the list again'],
  [/^\w+:\/\//, 'it is a URL', 'write only its domain'],
];

export class FaultyList extends Error {
  readonly diagnostic: Diagnostic;

  constructor(file: string, line: number, message: string, fix: string) {
    super(message);
    this.diagnostic = { severity: 'error', file, line, message, fix };
  }
}

/** Reads a domain as people write it. It covers the names below it anyway, so a leading `*.` or `.` is dropped. */
export function parseDomain(text: string): Name | undefined {
  const bare = text.replace(/^\*?\.|\.$/g, '');
  // The conversion is that of URLs, and would cut a path off.
  const ascii = /[^ -~]/.test(bare) && !/[/?#\\]/.test(bare) ? domainToASCII(bare) : bare.toLowerCase();
  return ascii.length < MAX_NAME_BYTES - 1 && DOMAIN.test(ascii) ? `${ascii}.` : undefined;
}

/** A network stands for its reverse zones, as it does among the zones. */
export function parseDomains(text: string): Name[] | undefined {
  if (/^[\da-f.:]+\/\d+$/i.test(text) && canonicalIp(text.split('/')[0])) return parseZones(text);
  const domain = parseDomain(text);
  return domain ? [domain] : undefined;
}

function domainsOn(content: string): (Name | undefined)[] {
  const [first, ...names] = content.split(/\s+/);
  if (names.length === 0 || !canonicalIp(first.replace(/%.*/, ''))) return [parseDomain(content)];
  return names.filter((name) => !MACHINE_NAME.test(name)).map(parseDomain);
}

/**
 * Yields each domain of a list with its line, and nothing for a line without one, so that a large list can be read in
 * slices. It throws at the first faulty line, because the rest of a damaged list cannot be trusted to be whole.
 */
export function* listedDomains({ path, pieces, fault: unread }: FileSnapshot): Generator<[Name, number] | undefined> {
  if (unread !== undefined)
    throw new FaultyList(path, 1, `cannot read the list: ${unread}`, 'check the path, and that the file is mounted');
  if (!pieces.some((piece) => /\S/.test(piece)))
    throw new FaultyList(
      path,
      1,
      'the list is empty, as after a failed download',
      'if that is meant, write a # comment into it',
    );
  for (const [text, line] of numberedLines(pieces)) {
    const content = text.replace(IGNORED, '').trim();
    if (content === '') yield;
    for (const domain of content === '' ? [] : domainsOn(content)) {
      if (domain) yield [domain, line];
      else {
        const [, fault, fix] = OTHER_FORMS.find(([pattern]) => pattern.test(content)) ?? [];
        const message = `${quote(content)} is not a domain${fault ? `: ${fault}` : ''}`;
        throw new FaultyList(
          path,
          line,
          message,
          fix ?? 'write one domain on each line, or an address and then its names',
        );
      }
    }
  }
}
