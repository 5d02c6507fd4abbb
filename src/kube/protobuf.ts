// Reads Kubernetes' protobuf encoding. Fields that a schema leaves out are skipped without being looked at.

/** A map is a list of entries with a string key and a string value. */
type FieldType = 'string' | 'number' | 'boolean' | 'map' | Schema;

/** The wanted fields of a message by their numbers, with the names that they have in JSON. */
export interface Schema {
  readonly [number: number]: readonly [name: string, type: FieldType, count?: 'repeated'] | undefined;
}

type Message = Record<string, unknown>;

export const PROTOBUF_TYPE = 'application/vnd.kubernetes.protobuf';
/** Every reply starts with these bytes. An envelope follows, whose second field holds the object. */
export const MAGIC = 'k8s\0';
export const OBJECT_FIELD = 2;

const [VARINT, LENGTH_DELIMITED] = [0, 2];
const MAX_VARINT_BYTES = 10;
const MAP_ENTRY: Schema = { 1: ['key', 'string'], 2: ['value', 'string'] };

const malformed = (): Error => new SyntaxError('the reply is not valid protobuf');

/** Steps through the fields in a part of a buffer. */
export class FieldReader {
  number = 0;
  /** A varint's value, or else the length of the content. */
  value = 0;
  /** Where the field's content starts. It ends at `at`. */
  start = 0;

  constructor(
    readonly bytes: Buffer,
    public at = 0,
    readonly end = bytes.length,
  ) {}

  /** Moves past one field. Returns false if its header is cut short; its content may still be. */
  next(): boolean {
    const tag = this.varint();
    this.value = this.varint();
    if (this.value < 0) return false;
    this.number = tag >>> 3;
    this.start = this.at;
    if ((tag & 7) === LENGTH_DELIMITED) this.at += this.value;
    // Kubernetes' types have no fields of fixed width.
    else if ((tag & 7) !== VARINT) throw malformed();
    return true;
  }

  message(schema: Schema): Message {
    const message: Message = {};
    const fields = new FieldReader(this.bytes, this.start, this.at);
    while (fields.at < fields.end) {
      if (!fields.next() || fields.at > fields.end) throw malformed();
      const field = schema[fields.number];
      if (!field) continue;
      const name = field[0];
      if (field[1] === 'map') {
        const { key, value = '' } = fields.message(MAP_ENTRY);
        message[name] ??= {};
        (message[name] as Message)[String(key)] = value;
      } else if (field[2]) {
        message[name] ??= [];
        (message[name] as unknown[]).push(fields.content(field[1]));
        // JSON leaves empty strings out.
      } else if (field[1] !== 'string' || fields.value > 0) message[name] = fields.content(field[1]);
    }
    return message;
  }

  private content(type: Exclude<FieldType, 'map'>): unknown {
    if (type === 'string') return this.bytes.toString('utf8', this.start, this.at);
    if (type === 'number') return this.value;
    return type === 'boolean' ? this.value !== 0 : this.message(type);
  }

  /** Returns -1 if the bytes end first. */
  private varint(): number {
    let value = 0;
    for (let count = 0, scale = 1; this.at < this.end; count++, scale *= 128) {
      if (count === MAX_VARINT_BYTES) throw malformed();
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    return -1;
  }
}

export function decodeObject(reply: Buffer, schema: Schema): unknown {
  const envelope = Object.assign(new FieldReader(reply, reply.length), { start: MAGIC.length });
  return envelope.message({ [OBJECT_FIELD]: ['object', schema] }).object;
}
