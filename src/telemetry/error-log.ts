import { Pattern } from '../base/pattern.js';
import { printable } from '../base/text.js';
import type { ConsolidateRule } from '../config/model.js';
import type { Answer } from '../wire/answer.js';
import { rcodes, types } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { type Observer, podFields, podSuffix } from './observer.js';
import type { Runtime } from './runtime.js';

interface Consolidation extends ConsolidateRule {
  readonly matcher: Pattern;
  count: number;
}

/** CoreDNS's `errors`, with a rate limit: an outage must not also flood the node's logs. */
export class ErrorLog implements Observer {
  private readonly consolidations: Consolidation[];

  constructor(
    rules: readonly ConsolidateRule[],
    private readonly runtime: Runtime,
  ) {
    this.consolidations = rules.map((rule) => ({ ...rule, matcher: new Pattern(rule.pattern), count: 0 }));
  }

  observe(query: Query, answer: Answer): void {
    if (answer.error !== undefined) this.report(query, answer.rcode, answer.error);
  }

  private report(query: Query, rcode: number, error: string): void {
    const { log, clock } = this.runtime;
    const line = (): string =>
      `plugin/errors: ${rcode} ${query.name} ${types.name(query.type)}: ${error}${podSuffix(query)}`;
    const fields = () => ({
      log: 'error',
      remote: query.client.address,
      ...podFields(query),
      name: query.name,
      type: types.name(query.type),
      rcode: rcodes.name(rcode),
      error: printable(error),
    });
    const rule = this.consolidations.find(({ matcher }) => matcher.match(error));
    if (!rule) {
      log.limited('ERROR', 'plugin/errors', line, fields);
      return;
    }
    if (rule.count++ > 0) return;
    if (rule.showFirst) log.write(rule.level, line(), fields());
    clock.after(rule.periodMs, () => {
      const summary = `plugin/errors: ${rule.count} errors like '${rule.pattern}' occurred in last ${rule.periodMs / 1000}s`;
      if (!rule.showFirst || rule.count > 1) log.write(rule.level, summary, { log: 'error', count: rule.count });
      rule.count = 0;
    });
  }
}
