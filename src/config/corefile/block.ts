import { pauseIfDue } from '../../base/slices.js';
import { closest, suggest } from '../../base/text.js';
import { bareZone } from '../defaults.js';
import type { ZoneConfig } from '../model.js';
import { writtenAt } from '../places.js';
import { type Block, type Context, Directive } from './directive.js';
import { DIRECTIVES, type DirectiveSyntax, supportedDirectives } from './directives.js';
import { excessOf } from './limits.js';
import type { Statement } from './syntax.js';

const WAY_TO_KEEP =
  'keep the CoreDNS that runs it, and forward its names there, as in: example.org { forward . IP_OF_THAT_COREDNS }';

/** Reports a directive that we do not have, and how to keep what it does. */
function refuse(directive: Directive, syntax: DirectiveSyntax | undefined): void {
  const { name } = directive;
  const supported = supportedDirectives();
  if (syntax?.origin === 'removed') directive.fail('CoreDNS has removed this plugin', 'write forward in its place');
  else if (syntax?.origin === 'outside') directive.fail('a plugin from outside CoreDNS is not supported', WAY_TO_KEEP);
  else if (syntax) directive.fail('this plugin of CoreDNS is not supported', WAY_TO_KEEP);
  else if (closest(name, supported)) directive.fail('unknown or unsupported directive', suggest(name, supported));
  else directive.fail('unknown or unsupported directive', `${WAY_TO_KEEP}. Supported: ${supported.join(', ')}`);
}

export const linesByName = (lines: readonly Statement[]): Context['lines'] =>
  new Map(lines.map((line) => [line.words[0].text, line]));

/** A line adds its part to the end of a list, so only the last of each can be without a place. */
function notePlace({ words: [first] }: Statement, { forwards, templates, acl, hosts, kubernetes }: ZoneConfig): void {
  for (const part of [forwards.at(-1), templates.at(-1), acl?.at(-1), hosts, kubernetes])
    if (part) writtenAt(first, part);
}

export async function readBlock(lines: readonly Statement[], context: Context): Promise<Block> {
  const block: Block = { zone: { ...bareZone('.', 'cluster') }, bind: [], except: [], http: [] };
  const seen = new Map<string, Directive>();
  for (const line of lines) {
    const directive = new Directive(line, context);
    const syntax = DIRECTIVES.get(directive.name);
    const earlier = seen.get(directive.name)?.statement.words[0];
    if (!syntax?.read) refuse(directive, syntax);
    else if (earlier && !syntax.repeatable)
      directive.fail(`it is given twice in this block (also at ${earlier.file}:${earlier.line})`, 'keep one');
    else await syntax.read(directive, block);
    notePlace(line, block.zone);
    seen.set(directive.name, directive);
    directive.finish();
    await pauseIfDue();
  }
  for (const [name, directive] of seen) DIRECTIVES.get(name)?.check?.(directive, block.zone);
  const [name = '', fault = '', fix = ''] = excessOf(block.zone) ?? [];
  seen.get(name)?.fail(fault, fix);
  return block;
}
