import { parseDuration, parseWhole } from '../../../base/units.js';
import { MAX_TTL } from '../../../wire/protocol.js';
import { defaultCache, STALE_WAIT_MS } from '../../defaults.js';
import type { CacheConfig } from '../../model.js';
import type { Directive, Draft } from '../directive.js';

const MAX_FAILURE_MS = 300_000;

function readStale(option: Directive): CacheConfig['stale'] {
  const windowMs = parseDuration(option.peek() ?? '') === undefined ? 3_600_000 : option.duration(MAX_TTL * 1000);
  const mode = option.remaining > 0 ? option.choice(['immediate', 'verify']) : 'immediate';
  const timeout = mode === 'verify' && option.remaining > 0 ? option.duration() : 0;
  if (option.remaining > 0) {
    option.duration();
    if (option.remaining > 0) option.duration();
    option.notice(
      'its TTL and recheck time have no effect: stale answers carry at most 5s, and each one starts a refresh',
    );
  }
  if (windowMs === 0) return undefined;
  return { windowSeconds: windowMs / 1000, waitMs: mode === 'verify' ? timeout || STALE_WAIT_MS : 0 };
}

function readPrefetch(option: Directive): CacheConfig['prefetch'] {
  const hits = option.whole(0, MAX_TTL);
  if (option.remaining > 0 && !option.peek()?.endsWith('%')) {
    option.duration();
    option.notice('its duration has no effect: hits are counted over the life of an entry');
  }
  const parse = (text: string): number | undefined =>
    text.endsWith('%') ? parseWhole(text.slice(0, -1), 10, 90) : undefined;
  const percent = option.remaining > 0 ? option.parsed('a share from 10% to 90%', parse, 'correct it') : undefined;
  return hits === 0 ? undefined : { hits, percent: percent ?? 10 };
}

export function readCache(directive: Directive): CacheConfig {
  // `cache 3600s` is in Corefiles that AKS has generated.
  const leading = /^(-?\d+)s?$/.test(directive.peek() ?? '')
    ? directive.parsed(
        'a TTL above 0',
        (text) => parseWhole(text.replace(/s$/, ''), 1, MAX_TTL),
        'remove the cache directive to cache nothing',
      )
    : undefined;
  const cache: Draft<CacheConfig> = {
    ...defaultCache(leading ?? 3600, leading ?? 1800),
    zones: directive.zones(['.']),
    failureSeconds: 5,
    uniformTtl: true,
  };
  const limits = (kind: 'success' | 'denial') => (option: Directive) => {
    option.whole(0, MAX_TTL);
    option.notice('its number of entries has no effect: all zones share the byte budget of --cache-size');
    const maxTtl = option.remaining > 0 ? option.whole(1, MAX_TTL) : cache[kind].maxTtl;
    cache[kind] = { ...cache[kind], maxTtl, minTtl: option.remaining > 0 ? option.whole(0, MAX_TTL) : 0 };
  };
  directive.options({
    success: limits('success'),
    denial: limits('denial'),
    disable(option) {
      const kind = option.choice(['success', 'denial']);
      cache[kind] = { ...cache[kind], except: [...cache[kind].except, ...option.zones(['.'])] };
    },
    servfail(option) {
      cache.failureSeconds = Math.ceil(option.duration(MAX_FAILURE_MS) / 1000);
    },
    prefetch(option) {
      cache.prefetch = readPrefetch(option);
    },
    serve_stale(option) {
      cache.stale = readStale(option);
    },
    serve_stale_policy: (option) => option.withoutEffect('each question has one entry, its latest conclusive answer'),
    keepttl() {
      cache.keepTtl = true;
    },
  });
  return cache;
}
