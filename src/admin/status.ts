import type { ErrorCode } from '../base/errors.js';

// Scripts rely on what `status --json` prints, so these types borrow no internal one. docs/json-output.md explains each field.

type TestResult = 'ok' | 'broken' | 'untested';

export interface Status {
  version: string;
  role: 'agent' | 'resolver';
  pool?: string;
  pid: number;
  uptimeSeconds: number;
  residentBytes: number;
  ready: boolean;
  whyNotReady: string[];
  io: { path: 'batched' | 'dgram'; reason?: string };
  configuration: {
    file?: string;
    mode?: 'Required' | 'Preferred' | 'Disabled';
    hash: string;
    usingSaved: boolean;
    rejection?: string;
    corefileError?: string;
    files: { path: string; digest?: string }[];
    directories: { path: string; names: string[] }[];
  };
  flags: { clusterDomain: string; resolvConf: string };
  listeners: { address: string; role: 'node' | 'cluster'; zones: string[] }[];
  zones: {
    name: string;
    listeners: string[];
    routedBy?: string;
    records: boolean;
    forwards: { from: string; to: string[]; transport: 'udp' | 'tcp' | 'client' }[];
    cache?: { maxTtlSeconds: number; staleAfterMs?: number };
  }[];
  routes: { zones: string[]; names: string[]; to: string; from: string; shortcut: boolean; servers?: string[] }[];
  objections: string[];
  cache: { entries: number; bytes: number; maxBytes: number };
  upstreams: {
    address: string;
    role: string;
    healthy: boolean;
    looping: boolean;
    latencyMs?: { p50: number; p99: number };
  }[];
  clusterDns?: { address: string; port: number; spare?: 'pod' | 'kube-dns' }[];
  records: { state: 'empty' | 'restored' | 'synced'; live: boolean; ageSeconds: number; services: number }[];
  subscription?: {
    state: 'connecting' | 'current' | 'behind' | 'unsupported';
    lagSeconds?: number;
    localDenials: boolean;
  };
  subscribers: number;
  takenPorts: string[];
  podNames?: { directory: string; pods: number; fault?: string };
  auditLog: boolean;
  filters?: { name: string; action: 'Enforce' | 'Audit'; namespaces?: string[]; failOpen: boolean; domains: number }[];
  listFaults?: string[];
  host?: {
    leaseHeld: boolean;
    notrack: boolean;
    rulesFault?: string;
    linkFault?: string;
    missingFeatures: { feature: string; description: string }[];
    podsBlocked: boolean;
    limitedPackets: number;
    divertedPackets: number;
    blockedPackets: number;
    overflowPackets: number;
    listeners: {
      listener: string;
      fallback?: string;
      fallbacks: { address: string; selfTest: TestResult }[];
      obstacle?: string;
      selfTest: TestResult;
      sources: 'kept' | 'masqueraded' | 'untested';
    }[];
  };
}

export interface Failure {
  kind: ErrorCode;
  reason: string;
  version?: string;
}

export interface PodStatus {
  node: string;
  namespace: string;
  pod: string;
  ready: boolean;
  faults: string[];
  notes: string[];
  uptake?: 'served' | 'pending' | 'refused' | 'unknown';
  failure?: Failure;
  status?: Status;
  loggedSecondsAgo?: number;
}

export interface NodeStatus extends PodStatus {
  pool?: string;
  state: 'serving' | 'failing-open' | 'unknown';
}

export interface SilentServer {
  address: string;
  zones: string[];
  from: string;
}

export interface FleetStatus {
  wait?: 'served' | 'refused' | 'timeout';
  counts: { nodes: number; serving: number; failingOpen: number; unknown: number; notReady: number };
  pools: { name: string; nodes: string[] }[];
  versions: { version: string; pool?: string; nodes: string[] }[];
  configurations: { hash: string; pool?: string; nodes: string[] }[];
  upstreams: {
    address: string;
    role: string;
    up: number;
    down: number;
    latencyMs?: { p50: number; slowest: number; slowestNode: string };
  }[];
  silentServers?: SilentServer[];
  withoutAgent: string[];
  unchecked: { check: string; reason: string }[];
  nodes: NodeStatus[];
  resolvers: PodStatus[];
}
