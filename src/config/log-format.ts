export const LOG_FIELDS = [
  'type',
  'name',
  'class',
  'proto',
  'remote',
  'local',
  'port',
  'size',
  'duration',
  'rcode',
  'rsize',
  '>rflags',
  '>bufsize',
  '>do',
  '>id',
  '>opcode',
] as const;

export type LogField = (typeof LOG_FIELDS)[number];

/** A log format's literal text, with the name of a `{placeholder}` at every odd index. */
export function splitLogFormat(format: string): string[] {
  return format.split(/\{([>/]?[\w/-]+)\}/);
}

export function isLogField(name: string): name is LogField {
  return LOG_FIELDS.some((field) => field === name);
}
