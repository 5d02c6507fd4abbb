import { type Network, parseNetwork } from '../../../base/address.js';
import { types } from '../../../wire/protocol.js';
import { ACL_ACTIONS, type AclPolicy, type AclRule } from '../../model.js';
import type { Directive } from '../directive.js';

function readPolicy(action: AclPolicy['action'], line: Directive): AclPolicy {
  const lists = { type: [] as (number | '*')[], net: [] as (Network | '*')[] };
  while (line.remaining > 0) {
    const section = line.choice(['type', 'net']);
    do {
      if (line.optional(['*'])) lists[section].push('*');
      else if (section === 'type') lists.type.push(line.mnemonic('a record type', types));
      else lists.net.push(line.parsed('a network', parseNetwork, 'write one such as 10.0.0.0/8, or *') ?? '*');
    } while (line.remaining > 0 && !/^(type|net)$/i.test(line.peek() ?? ''));
  }
  const listed = <T>(items: readonly (T | '*')[]): T[] =>
    items.includes('*') ? [] : items.filter((item): item is T => item !== '*');
  return { action, types: listed(lists.type), networks: listed(lists.net) };
}

export function readAcl(directive: Directive): AclRule {
  const zones = directive.zones(directive.context.zones);
  const policies: AclPolicy[] = [];
  const readerOf = (action: AclPolicy['action']) => (line: Directive) => policies.push(readPolicy(action, line));
  directive.options(Object.fromEntries(ACL_ACTIONS.map((action) => [action, readerOf(action)])));
  return { zones, policies };
}
