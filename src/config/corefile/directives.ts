import { hostname } from 'node:os';
import { canonicalIp, parseEndpoint } from '../../base/address.js';
import { closest, suggest } from '../../base/text.js';
import { parseName } from '../../wire/name.js';
import { MAX_UDP_BYTES, MIN_UDP_BYTES, OWN_UDP_BYTES } from '../../wire/protocol.js';
import type { AutopathConfig, HttpConfig, HttpRoute, ZoneConfig } from '../model.js';
import { parseResolvConf } from '../resolv-conf.js';
import { readCache } from './cache.js';
import type { Directive, Draft } from './directive.js';
import { readForward } from './forward.js';
import { readHosts } from './hosts.js';
import { readKubernetes } from './kubernetes.js';
import { readErrors, readLog } from './logging.js';
import { readRewrite } from './rewrite.js';
import { readTemplate } from './template.js';

/** What one server block says. */
export interface Block {
  readonly zone: Draft<ZoneConfig>;
  readonly bind: string[];
  readonly except: string[];
  readonly http: HttpConfig[];
  lameduckMs?: number;
}

const MAX_NSID_BYTES = 255;
const INSTALLER_PLACEHOLDER = /^__PILLAR__\w+__/;

function readHttp(directive: Directive, block: Block, route: HttpRoute, fallback: string): void {
  if (directive.context.options.offline && INSTALLER_PLACEHOLDER.test(directive.peek() ?? '')) {
    directive.notice(`${directive.word('an address')} is filled in at start`);
    return;
  }
  const parse = (text: string) => (text.includes(':') ? parseEndpoint(text, 0) : undefined);
  const endpoint =
    directive.remaining > 0 ? directive.parsed('an address', parse, 'write IP:PORT or :PORT') : parse(fallback);
  if (endpoint?.port === 0) directive.fail('the port is missing', 'write [IPv6]:PORT');
  if (endpoint) block.http.push({ route, ...endpoint });
}

function readAddresses(directive: Directive): string[] {
  const parse = (text: string): string | undefined => {
    const isInterface = /^[a-z_][\w.-]{0,14}$/i.test(text);
    const isFilledLater = directive.context.options.offline && (text === '' || INSTALLER_PLACEHOLDER.test(text));
    return canonicalIp(text) ?? (isInterface || isFilledLater ? text : undefined);
  };
  return directive.each(() => directive.parsed('an IP address or interface', parse, 'correct it') ?? '');
}

function readAutopath(directive: Directive): AutopathConfig {
  const { zones: blockZones, options } = directive.context;
  const zones: string[] = [];
  while (directive.remaining > 1) zones.push(directive.parsed('a zone', parseName, 'correct it') ?? '.');
  const source = directive.word('@kubernetes or a resolv.conf');
  const config = { zones: zones.length > 0 ? zones : blockZones };
  if (source === '@kubernetes') return { ...config, search: 'kubernetes' };
  if (source.startsWith('@'))
    directive.fail('only @kubernetes can supply a search list', "use it, or a resolv.conf's path");
  const text = directive.requireFile(source) ? options.sources.read(source) : '';
  return { ...config, search: parseResolvConf(text).searches.flatMap((search) => parseName(search) ?? []) };
}

/** Each directive's reader. The order here, like that in the file, has no bearing on the order of the stages. */
const READERS: Record<string, (directive: Directive, block: Block) => unknown> = {
  errors: (directive, { zone }) => Object.assign(zone, { errors: readErrors(directive) }),
  log: (directive, { zone }) => Object.assign(zone, { log: [...zone.log, readLog(directive)] }),
  health(directive, block) {
    readHttp(directive, block, 'health', ':8080');
    directive.options({ lameduck: (option) => Object.assign(block, { lameduckMs: option.duration() }) });
  },
  ready(directive, block) {
    readHttp(directive, block, 'ready', ':8181');
    directive.options({ monitor: (option) => option.withoutEffect('readiness always describes the present') });
  },
  prometheus(directive, block) {
    block.zone.metrics = true;
    readHttp(directive, block, 'metrics', 'localhost:9153');
    directive.options({ runtime_metrics: (option) => option.withoutEffect("they describe Go's runtime") });
  },
  bind(directive, block) {
    block.bind.push(...readAddresses(directive));
    directive.options({ except: (option) => block.except.push(...readAddresses(option)) });
  },
  cache: (directive, { zone }) => Object.assign(zone, { cache: readCache(directive) }),
  forward: (directive, { zone }) => Object.assign(zone, { forwards: [...zone.forwards, ...readForward(directive)] }),
  kubernetes: (directive, { zone }) => Object.assign(zone, { kubernetes: readKubernetes(directive) }),
  hosts: (directive, { zone }) => Object.assign(zone, { hosts: readHosts(directive) }),
  loop: (_, { zone }) => Object.assign(zone, { detectLoops: true }),
  reload(directive) {
    if (directive.remaining === 0) return;
    directive.duration();
    if (directive.remaining > 0) directive.duration();
    directive.notice('its times have no effect: a change is applied within a second');
  },
  loadbalance(directive, { zone }) {
    zone.rotate = true;
    if (directive.remaining > 0 && directive.choice(['round_robin', 'weighted']) === 'weighted') {
      directive.fail('weighted is not supported', 'use round_robin');
    } else directive.options({ prefer: (option) => option.unsupported('remove it') });
  },
  autopath: (directive, { zone }) => Object.assign(zone, { autopath: readAutopath(directive) }),
  rewrite: (directive, { zone }) =>
    Object.assign(zone, { rewrites: zone.rewrites.concat(readRewrite(directive) ?? []) }),
  template: (directive, { zone }) => Object.assign(zone, { templates: [...zone.templates, readTemplate(directive)] }),
  bufsize(directive, { zone }) {
    zone.maxUdpSize = directive.remaining > 0 ? directive.whole(MIN_UDP_BYTES, MAX_UDP_BYTES) : OWN_UDP_BYTES;
  },
  nsid(directive, { zone }) {
    zone.nsid = directive.rest().join(' ') || hostname();
    if (Buffer.byteLength(zone.nsid) > MAX_NSID_BYTES)
      directive.fail(`it is over ${MAX_NSID_BYTES} bytes`, 'shorten it');
  },
  whoami: (_, { zone }) => Object.assign(zone, { whoami: true }),
  debug: (directive) => directive.withoutEffect('use "neardns tail" and "neardns explain"'),
  pprof: (directive) => directive.withoutEffect("it profiles Go's runtime"),
  multisocket: (directive) => directive.withoutEffect('one thread serves every socket'),
};

const REPEATABLE = ['log', 'bind', 'forward', 'rewrite', 'template', 'loadbalance', 'reload', 'debug'];
export const DIRECTIVE_NAMES = Object.keys(READERS);

export function readDirectives(directives: readonly Directive[], block: Block): void {
  const seen = new Map<string, Directive>();
  for (const directive of directives) {
    const { name } = directive;
    const earlier = seen.get(name)?.statement.words[0];
    if (!Object.hasOwn(READERS, name)) {
      const fix = closest(name, DIRECTIVE_NAMES)
        ? suggest(name, DIRECTIVE_NAMES)
        : `remove it, or forward its zone to a CoreDNS that runs it. Supported: ${DIRECTIVE_NAMES.join(', ')}`;
      directive.fail('unknown or unsupported directive', fix);
    } else if (earlier && !REPEATABLE.includes(name)) {
      directive.fail(`it is given twice in this block (also at ${earlier.file}:${earlier.line})`, 'keep one');
    } else READERS[name](directive, block);
    seen.set(name, directive);
    directive.finish();
  }
  const { autopath, kubernetes } = block.zone;
  if (autopath?.search === 'kubernetes' && kubernetes?.pods !== 'verified') {
    seen
      .get('autopath')
      ?.warn('@kubernetes has no effect without "pods verified" in this block', 'add it to kubernetes');
  }
}
