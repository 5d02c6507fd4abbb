import type { SubscriptionState } from '../cluster/push/subscription.js';
import type { RecordState } from '../cluster/source.js';
import type { Config, ListenerRole } from '../config/model.js';
import type { HostStatus } from './host-control.js';
import type { Settings } from './settings.js';

/** What `neardns status --json` prints. */
export interface Status {
  readonly version: string;
  readonly role: Settings['role'];
  readonly pid: number;
  readonly uptimeSeconds: number;
  readonly residentBytes: number;
  readonly ready: boolean;
  readonly whyNotReady: readonly string[];
  readonly io: { readonly path: 'batched' | 'dgram'; readonly reason?: string };
  readonly configuration: {
    readonly file: string | undefined;
    readonly hash: string;
    readonly usingSaved: boolean;
    readonly rejection: string | undefined;
    readonly active: Config | undefined;
  };
  /** The command line, so that `doctor` can check a running agent without being told it again. */
  readonly flags: Omit<Settings, 'origin'>;
  readonly listeners: readonly {
    readonly address: string;
    readonly role: ListenerRole;
    readonly zones: readonly string[];
  }[];
  readonly cache: { readonly entries: number; readonly bytes: number; readonly maxBytes: number };
  readonly upstreams: readonly { readonly address: string; readonly healthy: boolean; readonly looping: boolean }[];
  readonly records: readonly {
    readonly state: RecordState;
    readonly live: boolean;
    readonly ageSeconds: number;
    readonly services: number;
  }[];
  readonly subscription:
    | { readonly state: SubscriptionState; readonly lagSeconds: number | undefined; readonly localDenials: boolean }
    | undefined;
  readonly subscribers: number;
  readonly host: HostStatus | undefined;
}
