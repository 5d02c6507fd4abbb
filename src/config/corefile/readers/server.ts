import { hostname } from 'node:os';
import { canonicalIp, parseEndpoint } from '../../../base/address.js';
import { LARGE_UDP_BYTES, MIN_UDP_BYTES, OWN_UDP_BYTES } from '../../../wire/protocol.js';
import type { ChaosConfig, HttpRoute } from '../../model.js';
import type { Block, Directive } from '../directive.js';

// These directives set up the server around the stages: its addresses, its HTTP endpoints and its replies.

const CHAOS_TEXT = 'neardns';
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

export function readHealth(directive: Directive, block: Block): void {
  readHttp(directive, block, 'health', ':8080');
  directive.options({ lameduck: (option) => Object.assign(block, { lameduckMs: option.duration() }) });
}

export function readReady(directive: Directive, block: Block): void {
  readHttp(directive, block, 'ready', ':8181');
  directive.options({ monitor: (option) => option.withoutEffect('readiness always describes the present') });
}

export function readPrometheus(directive: Directive, block: Block): void {
  block.zone.metrics = true;
  readHttp(directive, block, 'metrics', 'localhost:9153');
  directive.options({ runtime_metrics: (option) => option.withoutEffect("they describe Go's runtime") });
}

export function readBind(directive: Directive, block: Block): void {
  block.bind.push(...readAddresses(directive));
  directive.options({ except: (option) => block.except.push(...readAddresses(option)) });
}

export function readReload(directive: Directive): void {
  if (directive.remaining === 0) return;
  directive.duration();
  if (directive.remaining > 0) directive.duration();
  directive.notice('its times have no effect: a change is applied within a second');
}

export function readLoadBalance(directive: Directive, { zone }: Block): void {
  zone.rotate = true;
  if (directive.remaining > 0 && directive.choice(['round_robin', 'weighted']) === 'weighted') {
    directive.fail('weighted is not supported', 'use round_robin');
  } else directive.options({ prefer: (option) => option.unsupported('remove it') });
}

export function readBufsize(directive: Directive, { zone }: Block): void {
  const size = directive.remaining > 0 ? directive.whole(MIN_UDP_BYTES, LARGE_UDP_BYTES) : OWN_UDP_BYTES;
  if (zone.maxUdpSize !== undefined) directive.warn('only the first bufsize of a block has an effect', 'keep one');
  zone.maxUdpSize ??= size;
  directive.skipSurplus();
}

export function readNsid(directive: Directive): string {
  const nsid = directive.rest().join(' ') || hostname();
  if (Buffer.byteLength(nsid) > MAX_NSID_BYTES) directive.fail(`it is over ${MAX_NSID_BYTES} bytes`, 'shorten it');
  return nsid;
}

export function readChaos(directive: Directive): ChaosConfig {
  const [version = CHAOS_TEXT, ...authors] = directive.rest();
  return { version, authors: authors.length > 0 ? [...new Set(authors)] : [CHAOS_TEXT] };
}
