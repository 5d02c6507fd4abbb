import { type Steps, stepsOf } from '../../base/slices.js';
import { closest, suggest } from '../../base/text.js';
import type { Block, Directive } from './directive.js';
import { DIRECTIVES, type DirectiveSyntax, supportedDirectives } from './directives.js';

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

export function* readDirectives(directives: readonly Directive[], block: Block): Steps<void> {
  const seen = new Map<string, Directive>();
  for (const directive of directives) {
    const syntax = DIRECTIVES.get(directive.name);
    const earlier = seen.get(directive.name)?.statement.words[0];
    if (!syntax?.read) refuse(directive, syntax);
    else if (earlier && !syntax.repeatable)
      directive.fail(`it is given twice in this block (also at ${earlier.file}:${earlier.line})`, 'keep one');
    else yield* stepsOf(syntax.read(directive, block));
    seen.set(directive.name, directive);
    directive.finish();
    yield;
  }
  for (const [name, directive] of seen) DIRECTIVES.get(name)?.check?.(directive, block.zone);
}
