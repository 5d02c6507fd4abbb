import { DNS_PORT, formatEndpoint } from '../../base/address.js';
import { inSlices, pauseIfDue } from '../../base/slices.js';
import { quote } from '../../base/text.js';
import { parseWhole } from '../../base/units.js';
import type { Name } from '../../wire/name.js';
import type { Diagnostics, SourcePosition } from '../diagnostics.js';
import type { Config, HttpConfig, ZoneConfig } from '../model.js';
import type { ReadOptions } from '../read-options.js';
import { parseZones, slipInZone } from '../zone-names.js';
import { linesByName, readBlock } from './block.js';
import { parseServerBlocks, type Statement } from './syntax.js';
import type { Token } from './tokens.js';

const MAX_COREFILE_ZONES = 2000;
/** Each zone has slots of its own for each forward. */
const MAX_FORWARDS = 5000;

interface Key {
  readonly zone: Name;
  readonly port: number;
  readonly position: SourcePosition;
}

/** Reads `[dns://]zone[:port]`, where the zone may be a network. */
function readKey(text: string, position: SourcePosition, options: ReadOptions, diagnostics: Diagnostics): Key[] {
  const [, scheme = 'dns', zoneText, portText] = /^(?:(\w+):\/\/)?(.*?)(?::(\d*))?$/s.exec(text) ?? [];
  if (scheme.toLowerCase() !== 'dns') {
    return (
      diagnostics.error(
        position,
        `serving ${scheme}:// is not supported`,
        'serve plain DNS; upstreams may use tls:// or https://',
      ) ?? []
    );
  }
  const port = portText === undefined ? (options.defaultPort ?? DNS_PORT) : parseWhole(portText, 1, 65535);
  const zones = parseZones(zoneText || '.');
  const slip = zones && slipInZone(zoneText);
  if (slip) diagnostics[options.offline ? 'error' : 'warning'](position, ...slip);
  if (zones && port) return zones.map((zone) => ({ zone, port, position }));
  const fix = text.includes('{') ? 'put a space before "{"' : 'write ZONE or ZONE:PORT, such as example.org:53';
  return diagnostics.error(position, `${quote(text)} is not a zone with a valid port`, fix) ?? [];
}

/** One network stands for up to 128 zones, so keys are made only as they are taken. */
export function* readKeys(words: readonly Token[], options: ReadOptions, diagnostics: Diagnostics): Generator<Key> {
  for (const word of words)
    for (const text of word.text.split(',')) if (text !== '') yield* readKey(text, word, options, diagnostics);
}

export async function readCorefile(
  text: string,
  file: string,
  options: ReadOptions,
  diagnostics: Diagnostics,
): Promise<Config | undefined> {
  const statements = await inSlices(parseServerBlocks(text, file, options, diagnostics));
  const config = statements && (await readServerBlocks(statements, options, diagnostics));
  if (config?.zones.length === 0 && diagnostics.errorCount === 0) {
    const severity = options.offline && diagnostics.list().length > 0 ? 'warning' : 'error';
    diagnostics[severity](
      { file, line: 1 },
      'there is no server block',
      'add one, such as .:53 { forward . /etc/resolv.conf }',
    );
  }
  return config;
}

async function readServerBlocks(
  statements: readonly Statement[],
  options: ReadOptions,
  diagnostics: Diagnostics,
): Promise<Config | undefined> {
  const zones: ZoneConfig[] = [];
  const http = new Map<string, HttpConfig>();
  const served = new Map<string, SourcePosition>();
  let lameduckMs: number | undefined;
  let forwardCount = 0;

  for (const statement of statements) {
    const keys: Key[] = [];
    for (const key of readKeys(statement.words, options, diagnostics)) {
      if (zones.length + keys.push(key) > MAX_COREFILE_ZONES)
        return diagnostics.error(key.position, `there are more than ${MAX_COREFILE_ZONES} zones`, 'merge some');
    }
    const names = keys.length > 0 ? [...new Set(keys.map(({ zone }) => zone))] : ['.'];
    const lines = statement.block ?? [];
    const block = await readBlock(lines, { diagnostics, options, zones: names, lines: linesByName(lines) });
    forwardCount += keys.length * block.zone.forwards.length;
    if (forwardCount > MAX_FORWARDS) {
      const fault = `there are more than ${MAX_FORWARDS} forwards, counting each once for every zone of its block`;
      return diagnostics.error(statement.words[0], fault, 'write "forward ." in a block that has many zones');
    }
    for (const endpoint of block.http) http.set(`${endpoint.route} ${formatEndpoint(endpoint)}`, endpoint);
    if (block.lameduckMs !== undefined) lameduckMs = Math.max(lameduckMs ?? 0, block.lameduckMs);

    const bind = [...new Set(block.bind)];
    for (const { zone, port, position } of keys) {
      for (const address of bind.length > 0 ? bind : ['']) {
        const id = `${zone} on ${formatEndpoint({ address, port })}`;
        const earlier = served.get(id);
        if (earlier)
          diagnostics.error(
            position,
            `the zone ${id} is given twice (also at ${earlier.file}:${earlier.line})`,
            'merge the two blocks',
          );
        served.set(id, position);
      }
      zones.push({ ...block.zone, name: zone, listener: { bind, except: block.except, port } });
      await pauseIfDue();
    }
  }
  return {
    format: 'corefile',
    mode: 'Required',
    zones,
    http: [...http.values()],
    ...(lameduckMs !== undefined && { lameduckMs }),
  };
}
