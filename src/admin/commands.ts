import { serialize } from 'node:v8';
import { localAddresses } from '../base/address.js';
import { OperatorError } from '../base/errors.js';
import { VERSION } from '../base/package.js';
import { inSlices } from '../base/slices.js';
import type { Config, Server } from '../config/model.js';
import { realSources } from '../config/sources.js';
import type { HistoryRequest, NodeHistory } from '../history/recorder.js';
import type { Plan } from '../plan/plan.js';
import type { Settings } from '../plan/settings.js';
import type { PodNames } from '../pods/pod-names.js';
import { flush } from '../stages/cache/flush.js';
import type { CacheStore } from '../stages/cache/store.js';
import type { Activity, ActivitySnapshot } from '../telemetry/activity.js';
import type { Runtime } from '../telemetry/runtime.js';
import type { Tail, TailEvent, TailFilter } from '../telemetry/tail.js';
import { isValidName, type Name } from '../wire/name.js';
import { type AskRequest, asker } from './ask.js';
import { knownQuestions } from './questions.js';
import { serveSession } from './serve-session.js';
import type { AdminCall, AdminHandler } from './server.js';
import type { Status } from './status.js';
import { type Traceable, type TraceRequest, trace } from './trace.js';

export type AdminRequest =
  | { readonly command: 'status' | 'ready' | 'save' | 'resolv-conf' | 'session' }
  | { readonly command: 'internals'; readonly version: string }
  | { readonly command: 'top'; readonly limit: number }
  | { readonly command: 'tail'; readonly filter: TailFilter }
  | ({ readonly command: 'history' } & HistoryRequest)
  | { readonly command: 'flush'; readonly name: Name; readonly below: boolean }
  | { readonly command: 'questions'; readonly limit: number }
  | ({ readonly command: 'ask' } & AskRequest)
  | ({ readonly command: 'trace' } & TraceRequest);

/** `doctor` needs a running agent's settings to compile its plan again. Their shape may change with any version. */
export interface Internals {
  readonly settings: Omit<Settings, 'origin'>;
  readonly config: Config | undefined;
}

export interface TopReport extends ActivitySnapshot, Pick<Status, 'version' | 'upstreams'> {
  /** These clients are the node itself, or pods on its network. */
  readonly ownAddresses: readonly string[];
}

/** The first line confirms that the stream has begun. `skipped` counts events lost to a slow reader. */
export interface TailLine {
  /** Only the first line has the node's own addresses. */
  readonly ownAddresses?: readonly string[];
  readonly event?: TailEvent;
  readonly skipped: number;
}

export interface Administered {
  readonly settings: Settings;
  readonly applier: {
    readonly store: CacheStore;
    readonly activity: Activity;
    readonly tail: Tail;
    readonly pods: PodNames | undefined;
    readonly serving: Traceable | undefined;
    readonly clusterDns: readonly Server[] | undefined;
  };
  readonly reloader: { readonly plan: Plan | undefined };
  readonly history: { read(request: HistoryRequest): Promise<NodeHistory> } | undefined;
  status(): Status;
  whyNotReady(): string[];
  saveCache(): Promise<void>;
  save(): Promise<void>;
}

const MAX_TOP_ROWS = 200;
/** Tails and sessions must leave connections free for the probes, or kubelet would kill the agent. */
const MAX_TAILS = 16;
const MAX_SESSIONS = 8;

function startTail(tail: Tail, filter: TailFilter, call: AdminCall): undefined {
  if (tail.size >= MAX_TAILS) throw new OperatorError(`${MAX_TAILS} tails are running on this agent already: end one`);
  let skipped = 0;
  call.send({ skipped, ownAddresses: localAddresses() } satisfies TailLine);
  const accepts = (): boolean => {
    if (!call.writable) skipped++;
    return call.writable;
  };
  const send = (event: TailEvent): void => {
    call.send({ event, skipped } satisfies TailLine);
    skipped = 0;
  };
  call.onClose(tail.attach({ filter, accepts, send }));
}

function checkedName(name: unknown): Name {
  if (typeof name !== 'string' || !isValidName(name)) throw new OperatorError('the request holds no valid name');
  return name.toLowerCase();
}

function checkedQuestion<Request extends { name: Name; type: number }>(request: Request): Request {
  return { ...request, name: checkedName(request.name), type: request.type & 0xffff };
}

export function adminHandler(daemon: Administered, { clock, log, metrics }: Runtime): AdminHandler {
  const { store, activity, tail } = daemon.applier;
  const { origin: _, ...settings } = daemon.settings;
  const ask = asker(clock);
  let sessions = 0;
  const handle: AdminHandler = async (received, call) => {
    // Only the agent's own user can reach the socket, and a wrong field fails that one request.
    const request: AdminRequest = Object(received);
    switch (request.command) {
      case 'status':
        await Promise.all([metrics.refresh(), daemon.applier.pods?.refresh()]);
        return daemon.status();
      case 'internals':
        if (request.version !== VERSION) throw new OperatorError(`the agent runs version ${VERSION}`, 'unsupported');
        // JSON would repeat a block for each of its keys. This form keeps what is shared as one.
        return serialize({ settings, config: daemon.applier.serving?.plan.config } satisfies Internals).toString(
          'base64',
        );
      case 'ready':
        await metrics.refresh();
        return daemon.whyNotReady();
      case 'resolv-conf':
        return realSources.read(settings.resolvConf);
      case 'save':
        return daemon.save().then(() => true);
      case 'top': {
        const snapshot = activity.snapshot(Math.min(request.limit, MAX_TOP_ROWS));
        const ownAddresses = localAddresses().filter((address) => snapshot.clients.some(({ key }) => key === address));
        return {
          version: VERSION,
          ...snapshot,
          upstreams: daemon.status().upstreams,
          ownAddresses,
        } satisfies TopReport;
      }
      case 'tail': {
        const { name, ...filter }: TailFilter = Object(request.filter);
        return startTail(tail, { ...filter, name: name === undefined ? undefined : checkedName(name) }, call);
      }
      case 'history':
        if (!daemon.history) throw new OperatorError('only an agent keeps a history, and this is a resolver');
        return daemon.history.read(request);
      case 'trace':
        return trace(daemon.applier.serving, daemon.reloader.plan, checkedQuestion(request), clock);
      case 'ask':
        return ask(checkedQuestion(request));
      case 'questions':
        return knownQuestions(daemon.reloader.plan, daemon.applier, daemon.settings, request.limit);
      case 'session':
        if (sessions >= MAX_SESSIONS) throw new OperatorError(`${MAX_SESSIONS} commands are using this agent: end one`);
        sessions++;
        call.onClose(() => sessions--);
        return serveSession(call, handle);
      case 'flush': {
        const name = checkedName(request.name);
        const removed = await inSlices(flush(store, name, request.below));
        log.info(`flushed ${name}${request.below ? ' and below' : ''}: ${removed} entries`);
        // What was flushed must not come back with a restart.
        await daemon.saveCache();
        return removed;
      }
      default:
        throw new OperatorError(`the agent runs version ${VERSION}, which does not know the request`, 'unsupported');
    }
  };
  return handle;
}
