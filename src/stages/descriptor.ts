import type { Endpoint } from '../base/address.js';
import type { MaybeAsync } from '../base/maybe-async.js';
import type { RecordEngine } from '../cluster/engine.js';
import type { RecordSourceSpec } from '../cluster/open.js';
import type { StampTable } from '../cluster/subjects.js';
import type { Survey } from '../config/corefile/survey.js';
import type { Files } from '../config/files.js';
import type { ApiAccess, ForwardConfig, KubernetesConfig, ListenerRole, Target, ZoneConfig } from '../config/model.js';
import type { ClusterDns, Destination } from '../destinations/destinations.js';
import type { PushNetwork } from '../push/subscription.js';
import type { Transaction } from '../resources/resources.js';
import type { ClusterDnsUse } from '../upstream/forwarders.js';
import type { UpstreamGroup } from '../upstream/group.js';
import type { UpstreamNetwork } from '../upstream/open-upstreams.js';
import type { Name } from '../wire/name.js';
import type { CacheScope, CacheStore } from './cache/store.js';
import type { Resolver, Stage } from './stage.js';

/** What a plan depends on beside the configuration and the command line. Asking twice gives the same answer. */
export interface Facts {
  readonly files: Files;
  /** The survey of the last Corefile of the cluster that this process could read. */
  readonly earlierSurvey?: Survey | undefined;
  addresses(interfaceName?: string): readonly string[];
  /** A digest of the API server's URL and certificate authority, which tells one cluster from another. */
  apiServer(access: ApiAccess): string;
}

/** A stage may look at these things while it is planned. None of them changes anything. */
export interface PlanContext {
  readonly facts: Facts;
  /** Where the agent sends cluster names. The resolver has none. */
  readonly clusterDns: ClusterDns | undefined;
  readonly pods: RecordSourceSpec;
  readonly resolvConf: string;
  readonly upstreamTimeoutMs: number;
  destinationOf(target: Target): Destination;
  goesToClusterDns(forward: ForwardConfig): boolean;
  clusterDnsUseOf(forward: ForwardConfig): ClusterDnsUse | undefined;
  recordsOf(config: KubernetesConfig): RecordSourceSpec;
}

export interface StageEnv extends UpstreamNetwork, PushNetwork {
  readonly store: CacheStore;
}

/** What the stages of one zone share. They are built last first, so a stage sees what those behind it have set. */
export interface ZoneContext {
  readonly name: Name;
  readonly cacheId: string;
  /** What the stamps of the zone's answers are checked against. */
  stampTable?: StampTable;
  readonly upstreams: UpstreamGroup[];
  engine?: RecordEngine;
  scope?: CacheScope;
}

export interface BuildContext {
  /** The transaction gives resources and metrics. Ask for a series now, not on first use, so that its count survives a reload. */
  readonly tx: Transaction<StageEnv>;
  readonly zone: ZoneContext;
  readonly endpoint: Endpoint;
  readonly role: ListenerRole;
  /** The listener's `server` label. */
  readonly server: string;
  /** The `server` label of the first listener that serves this zone. */
  readonly firstServer: string;
  /** Asks the whole listener, as when an alias is followed. */
  readonly lookUp: Resolver;
}

/** Everything about one stage. A spec is plain data that holds all the settings of one instance of the stage. */
export interface StageDescriptor<Spec, Field extends string = keyof Spec & string> {
  /** The stage's directive, if it has one, has the same name. */
  readonly name: string;
  /** Returns a spec for each instance of the stage in this zone, and none if it is off. */
  plan(zone: ZoneConfig, context: PlanContext): readonly Spec[];
  /** The fields of the spec that cannot change an answer, such as a timeout. Changing them keeps the cache. */
  readonly tuning?: readonly Field[];
  /** Tells whether the stage calls `lookUp`, so that its answers depend on the listener's other zones. */
  followsAliases?(spec: Spec): boolean;
  /**
   * Tells whether the stage could make a name in this domain exist that the cluster's records deny. If so, agents must
   * not deny names there on their own. When in doubt, say yes.
   */
  mayAnswerIn(spec: Spec, domain: Name): MaybeAsync<boolean>;
  build(spec: Spec, context: BuildContext): MaybeAsync<Stage>;
}

/** A descriptor whose type of spec is not known. It must be given only the specs that it planned. */
export type AnyStage = StageDescriptor<object, string>;
