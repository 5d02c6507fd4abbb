import type { Endpoint } from '../base/address.js';
import { OperatorError } from '../base/errors.js';
import type { RecordSourceSpec } from '../cluster/open.js';
import type { Survey } from '../config/corefile/survey.js';
import type { Config, HttpRoute, ListenerRole, ZoneConfig } from '../config/model.js';
import type { SourceItem } from '../config/sources.js';
import type { ClusterDns, Destination } from '../destinations/destinations.js';
import type { DenialPolicy } from '../push/publisher.js';
import type { FilterSpec } from '../stages/filter/filter.js';
import type { Name } from '../wire/name.js';

// A plan is plain data. Health, records and the node's nameservers change at run time, so they are not part of it.

export interface StagePlan {
  readonly name: string;
  readonly spec: object;
}

export interface ZonePlan {
  readonly config: ZoneConfig;
  readonly stages: readonly StagePlan[];
  /** A digest of everything that the zone's cached answers depend on. */
  readonly cacheId: string;
  /** Each target of the zone's forwards has one destination. */
  readonly destinations: readonly Destination[];
  /** The first address that serves the zone. The zone's one cache is reported under it. */
  readonly firstEndpoint: Endpoint;
}

/** Where the kernel may send a listener's queries while no agent answers. */
export interface FallbackPlan {
  readonly candidates: readonly Destination[];
  /** The candidates are not cluster DNS, so they may give different answers. */
  readonly differentViews: boolean;
  /** What `Disabled` and `Preferred` serve until the kernel's path has been shown to work, if there are candidates. */
  readonly relay: readonly ZonePlan[] | undefined;
}

export interface PublicationPlan {
  readonly domain: Name;
  readonly records: RecordSourceSpec;
  readonly policy: DenialPolicy;
}

export interface ListenerPlan {
  readonly endpoint: Endpoint;
  readonly role: ListenerRole;
  readonly zones: readonly ZonePlan[];
  /** A listener on loopback or on every address has no rules, and so no fallback. */
  readonly fallback: FallbackPlan | undefined;
  /** The agent takes no subscriptions, so its listeners have no publications. */
  readonly publications: readonly PublicationPlan[] | undefined;
}

export interface HttpPlan {
  readonly endpoint: Endpoint;
  readonly routes: readonly HttpRoute[];
}

/** Names whose route comes from a file that we follow, and not from our own configuration. */
export interface RouteOrigin {
  readonly zones: readonly Name[];
  /** Single names, and patterns such as `regex ^db`. */
  readonly names: readonly string[];
  readonly to: string;
  /** The file, with the line and the reason where there are any. */
  readonly from: string;
  /** The names are answered without CoreDNS, because no line of its Corefile can change their answers. */
  readonly shortcut: boolean;
  /** CoreDNS forwards the names to these servers. */
  readonly servers?: readonly string[] | undefined;
}

/** What the filters ask of the kernel while no agent answers. */
export interface Guard {
  /** The pods of these namespaces, and those that the agent has not seen, are not diverted. */
  readonly gated: readonly string[];
  /** A held kube-dns address falls back to the resolver first, because that applies the filters for everyone. */
  readonly prefersResolver: boolean;
}

/** Everything that a configuration, the command line and the facts decide. */
export interface Plan {
  readonly config: Config;
  readonly clusterDns: ClusterDns | undefined;
  readonly listeners: readonly ListenerPlan[];
  readonly filters: FilterSpec | undefined;
  readonly guard: Guard | undefined;
  readonly http: readonly HttpPlan[];
  readonly routes: readonly RouteOrigin[];
  readonly survey: Survey | undefined;
  /** Why the cluster's Corefile does not do all that it did. An install refuses these, and a server raises an alert. */
  readonly objections: readonly string[];
  /** The files that are kept with the last good configuration, beside the configuration's own. */
  readonly inputs: readonly SourceItem[];
  /** A plan with faults cannot be served. It can still be inspected, as `doctor` does. */
  readonly faults: readonly string[];
  readonly notices: readonly string[];
  /** A placeholder only keeps the node failing open, because the configuration is unread or refused. */
  readonly placeholder?: 'ready' | 'not ready' | undefined;
}

/** An install has a person at hand, so it refuses more than a running server does. */
export function requireInstallable(plan: Plan): Plan {
  return requireServable({ ...plan, faults: [...plan.faults, ...plan.objections] });
}

export function requireServable(plan: Plan): Plan {
  if (plan.faults.length > 0) throw new OperatorError(plan.faults.join('\n'));
  return plan;
}
