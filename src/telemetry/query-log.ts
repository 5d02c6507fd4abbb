import type { Log, LogFields } from '../base/log.js';
import { memoizeWeakly } from '../base/memoize.js';
import { COMMON_LOG_FORMAT } from '../config/defaults.js';
import {
  isLogField,
  type LogField,
  type MetadataLabel,
  metadataLabelOf,
  splitLogFormat,
} from '../config/log-format.js';
import type { LogClass, LogRule } from '../config/model.js';
import { type Answer, pluginOf } from '../wire/answer.js';
import { isWithinAny } from '../wire/name.js';
import { classes, Flag, MAX_MESSAGE_BYTES, Rcode, rcodes, types } from '../wire/protocol.js';
import type { Query } from '../wire/query.js';
import { type Observer, podFields, podSuffix, rcodeOf, type SentReply } from './observer.js';

export type MetadataReader = (label: MetadataLabel, query: Query, answer: Answer) => string | undefined;

interface LogSite {
  readonly address: string;
  readonly maxUdpSize: number;
  readonly metadata?: MetadataReader | undefined;
}

type Field = (query: Query, reply: SentReply, site: LogSite, answer: Answer) => string | number | boolean;

const REPLY_FLAGS = ['QR', 'AA', 'TC', 'RD', 'RA', 'AD', 'CD'] as const;
const bracketed = (address: string): string => (address.includes(':') ? `[${address}]` : address);

const FIELDS: Record<LogField, Field> = {
  type: (query) => types.name(query.type),
  name: (query) => query.name,
  class: (query) => classes.name(query.class),
  proto: (query) => query.client.protocol,
  remote: (query) => bracketed(query.client.address),
  local: (_query, _reply, site) => bracketed(site.address || '::'),
  port: (query) => query.client.port,
  size: (query) => query.size,
  duration: (_, reply) => `${(reply.durationMs / 1000).toFixed(9).replace(/\.?0+$/, '')}s`,
  rcode: (query, reply) => rcodes.name(rcodeOf(query, reply)),
  rsize: (_, reply) => reply.size,
  '>rflags': (_, reply) =>
    REPLY_FLAGS.filter((flag) => reply.flags & Flag[flag])
      .join(',')
      .toLowerCase(),
  '>bufsize': (query, _, site) =>
    query.client.protocol === 'tcp' ? MAX_MESSAGE_BYTES : Math.min(query.udpSize, site.maxUdpSize),
  '>do': (query) => query.dnssecOk,
  '>id': (query) => query.id,
  '>opcode': (query) => (query.flags & Flag.OPCODE) >> 11,
};

function compile(format: string): Field[] {
  return splitLogFormat(format).map((piece, index): Field => {
    if (index % 2 === 0) return () => piece;
    if (isLogField(piece)) return FIELDS[piece];
    const label = metadataLabelOf(piece);
    if (label) return (query, _, { metadata }, answer) => metadata?.(label, query, answer) ?? '-';
    return () => (piece.startsWith('/') ? '-' : `{${piece}}`);
  });
}

/** A block's rules serve all its zones, so each is compiled once. */
const compiled = memoizeWeakly(({ format }: LogRule) => ({
  // A format of the operator's own has placeholders for the pod.
  fields: format === COMMON_LOG_FORMAT ? [...compile(format), podSuffix] : compile(format),
  labels: splitLogFormat(format).flatMap((piece) => metadataLabelOf(piece) ?? []),
}));

function classOf(answer: Answer): LogClass {
  if (!answer.conclusive) return 'error';
  return answer.rcode === Rcode.NXDOMAIN || (answer.answerCount === 0 && answer.source !== 'whoami')
    ? 'denial'
    : 'success';
}

/** CoreDNS's `log`: one line for each query, by the first rule whose zones hold the name. */
export class QueryLog implements Observer {
  constructor(
    private readonly rules: readonly LogRule[],
    private readonly log: Log,
    private readonly site: LogSite,
  ) {}

  observe(query: Query, answer: Answer, reply: SentReply): void {
    const rule = this.rules.find(({ zones }) => isWithinAny(query.name, zones));
    if (!rule?.classes.includes(classOf(answer))) return;
    const { fields, labels } = compiled(rule);
    let line = '';
    for (const field of fields) line += field(query, reply, this.site, answer);
    this.log.write('INFO', line, this.log.format === 'json' ? this.describe(query, answer, reply, labels) : undefined);
  }

  /** The keys are those of the placeholders, whatever the format. Metadata is added where the format names it. */
  private describe(query: Query, answer: Answer, reply: SentReply, labels: readonly MetadataLabel[]): LogFields {
    const { site } = this;
    const fields = Object.entries(FIELDS).map(([name, field]) => [
      name.replace('>', ''),
      field(query, reply, site, answer),
    ]);
    return {
      log: 'query',
      ...Object.fromEntries(fields),
      remote: query.client.address,
      ...podFields(query),
      local: site.address || '::',
      duration: Number((reply.durationMs / 1000).toFixed(9)),
      source: pluginOf(answer.source),
      ...Object.fromEntries(labels.map((label) => [label, site.metadata?.(label, query, answer)])),
    };
  }
}
