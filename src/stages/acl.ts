import { inSlices, type Steps } from '../base/slices.js';
import { type RecordSourceSpec, recordSources } from '../cluster/open.js';
import type { AclRule } from '../config/model.js';
import type { ResourceKind } from '../resources/resources.js';
import type { Metrics, MetricValue } from '../telemetry/metrics.js';
import { type Answer, failure } from '../wire/answer.js';
import { bytes16 } from '../wire/bytes.js';
import { type Name, overlapsAny } from '../wire/name.js';
import { Rcode } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { bitsOf, earlier, PolicyTable, type Ranked } from './acl-table.js';
import type { BuildContext, StageDescriptor } from './descriptor.js';
import type { Stage } from './stage.js';
import { ZoneGroups } from './zone-groups.js';

interface AclSpec {
  readonly rules: readonly AclRule[];
  /** Only rules that exempt agents need to know the Pods. */
  readonly pods?: RecordSourceSpec;
}

/** What each action but `allow` answers. The codes are the extended errors "Blocked" and "Filtered" (RFC 8914). */
const OUTCOMES = {
  block: { counted: 'blocked', rcode: Rcode.REFUSED, source: 'acl', code: 15 },
  filter: { counted: 'filtered', rcode: Rcode.NOERROR, source: 'acl', code: 17 },
  drop: { counted: 'dropped', rcode: Rcode.REFUSED, source: 'silence', code: 15 },
} as const;

type Refusal = keyof typeof OUTCOMES;

/** The rules of one block, which all its zones share. */
class Acl {
  private readonly forAll = new ZoneGroups(() => new PolicyTable());
  private readonly forPods = new ZoneGroups(() => new PolicyTable());
  private readonly refused = new Map<string, MetricValue>();

  constructor(
    private readonly metrics: Metrics,
    private readonly server: string,
  ) {}

  *add(rules: readonly AclRule[]): Steps<void> {
    let rank = 0;
    for (const { zones, policies, exemptsAgents } of rules) {
      const table = (exemptsAgents ? this.forPods : this.forAll).groupOf(zones);
      for (const policy of policies) yield table.add(policy, rank++);
    }
  }

  /** Returns the answer in place of the zone's own, or nothing if the query may pass. */
  judge({ name, type, client }: Query, isAgent: boolean): Answer | undefined {
    let bits: string | undefined;
    const source = (): string => {
      bits ??= bitsOf(client.address);
      return bits;
    };
    let first: (Ranked & { zone: Name }) | undefined;
    for (const groups of isAgent ? [this.forAll] : [this.forAll, this.forPods]) {
      for (const { zone, group } of groups.find(name)) {
        const ranked = group.first(type, source);
        if (ranked) first = earlier(first, { ...ranked, zone });
      }
    }
    return !first || first.action === 'allow' ? undefined : this.refuse(first.action, first.zone);
  }

  private refuse(action: Refusal, zone: Name): Answer {
    const { counted, rcode, source, code } = OUTCOMES[action];
    const labels = { server: this.server, zone, view: '' };
    const counter =
      this.refused.get(action + zone) ??
      this.metrics.counter(`coredns_acl_${counted}_requests_total`, `Queries that acl ${counted}.`, labels);
    this.refused.set(action + zone, counter);
    counter.value++;
    return Object.assign(failure(rcode, source), { extendedError: bytes16(code) });
  }
}

const acls: ResourceKind<{ readonly rules: readonly AclRule[]; readonly server: string }, Acl> = {
  name: 'acl',
  async open({ rules, server }, { metrics }) {
    const compiled = new Acl(metrics, server);
    await inSlices(compiled.add(rules));
    return compiled;
  },
};

async function aclStage({ rules, pods }: AclSpec, { tx, server }: BuildContext): Promise<Stage> {
  const source = pods && (await tx.use(recordSources, pods));
  const compiled = await tx.use(acls, { rules, server });
  const allowed = tx.metrics.counter('coredns_acl_allowed_requests_total', 'Queries that acl let pass.', {
    server,
    view: '',
  });

  // Only an agent asks for stamps. A pod could imitate that, so a pod's address is never exempt.
  const isAgent = ({ wantsStamps, client }: Query): boolean =>
    wantsStamps && !source?.store.holdersOf(client.address).some((holder) => holder.kind === 'Pod' && !holder.onHost);

  return (next) => (query) => {
    const refusal = compiled.judge(query, isAgent(query));
    if (refusal) return refusal;
    allowed.value++;
    return next(query);
  };
}

/** Allows, refuses, empties or drops queries by their zone, type and source. The first policy that matches decides. */
export const acl: StageDescriptor<AclSpec> = {
  name: 'acl',
  plan: ({ acl: rules }, { pods }) =>
    rules ? [{ rules, ...(rules.some(({ exemptsAgents }) => exemptsAgents) && { pods }) }] : [],
  mayAnswerIn: ({ rules }, domain) =>
    rules.some(
      ({ zones, policies }) => overlapsAny(domain, zones) && policies.some(({ action }) => action === 'filter'),
    ),
  build: aclStage,
};
