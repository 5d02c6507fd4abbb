import type { Endpoint } from '../base/address.js';
import type { Loaded } from '../config/load.js';
import type { ApiAccess, ListenerRole, Server } from '../config/model.js';
import type { Sources } from '../config/sources.js';
import type { HostOptions } from '../host/keeper.js';
import type { Name } from '../wire/name.js';

/** Where the configuration comes from. */
export interface ConfigOrigin {
  /** The file's path; undefined for a built-in configuration. */
  readonly file: string | undefined;
  load(sources: Sources): Promise<Loaded>;
}

/** NodeLocal DNSCache's duties in iptables. */
export interface IptablesSettings {
  readonly periodMs: number;
}

/** What the command line and the environment say. Unlike the configuration, it is fixed for the life of the process. */
export interface Settings {
  readonly role: 'agent' | 'resolver';
  readonly origin: ConfigOrigin;
  /** The resolver's addresses count as `cluster`. */
  readonly listen: Readonly<Record<ListenerRole, readonly Endpoint[]>>;
  /** The addresses above were asked for, and are not defaults. */
  readonly listenGiven: boolean;
  readonly clusterDns: readonly Endpoint[];
  /** How to supply `clusterDns`, where that is not by the agent's own flags. */
  readonly clusterDnsHint?: string;
  /** Undefined to follow `resolvConf`. */
  readonly upstreams: readonly Server[] | undefined;
  readonly resolvConf: string;
  readonly upstreamTimeoutMs: number;
  readonly clusterDomain: Name;
  /** The record engine answers for `ClusterCoreDNS`, in this process. */
  readonly embedded: boolean;
  readonly records: string | undefined;
  readonly api: ApiAccess;
  readonly metricsListen: Endpoint;
  /** Serve `metricsListen` even beside a Corefile's own endpoints. */
  readonly metricsGiven: boolean;
  readonly stateDir: string;
  readonly cacheBytes: number;
  readonly lameduckMs: number | undefined;
  readonly useAddon: boolean;
  /** Undefined to touch no interface and no rules. */
  readonly host: HostOptions | undefined;
  readonly iptables?: IptablesSettings | undefined;
  readonly pidFile?: string | undefined;
  /** Remarks on the command line, for the log. */
  readonly notices: readonly string[];
}
