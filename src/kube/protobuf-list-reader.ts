import { MIB } from '../base/units.js';
import type { Bytes } from '../wire/bytes.js';
import { MAX_PIECE_BYTES } from './cut/piece.js';
import { FieldReader, MAGIC, OBJECT_FIELD, type Schema } from './protobuf.js';

const [METADATA_FIELD, ITEM_FIELD] = [1, 2];
const LIST_METADATA: Schema = { 2: ['resourceVersion', 'string'], 3: ['continue', 'string'] };

/** Does for a list in protobuf what `ListReader` does for one in JSON. */
export class ProtobufListReader {
  private pending = Buffer.alloc(0);
  private unskipped = MAGIC.length;
  /** How much of the list has not been decoded. It is undefined before the list starts. */
  private left: number | undefined;
  private metadata: unknown;

  constructor(private readonly schema: Schema) {}

  /** Returns the items that this chunk completes. */
  push(chunk: Bytes): unknown[] {
    const bytes = Buffer.concat([this.pending, Buffer.from(chunk.slice(this.unskipped), 'latin1')]);
    this.unskipped = Math.max(this.unskipped - chunk.length, 0);
    const fields = new FieldReader(bytes);
    const items: unknown[] = [];
    let used = 0;
    while (this.left !== 0 && fields.next()) {
      if (this.left === undefined && fields.number === OBJECT_FIELD) {
        this.left = fields.value;
        fields.at = fields.start;
      } else if (fields.at > bytes.length) break;
      else if (this.left !== undefined) {
        this.left -= fields.at - used;
        if (fields.number === METADATA_FIELD) this.metadata = fields.message(LIST_METADATA);
        if (fields.number === ITEM_FIELD) items.push(fields.message(this.schema));
      }
      used = fields.at;
    }
    this.pending = bytes.subarray(used);
    if (this.pending.length > MAX_PIECE_BYTES)
      throw new Error(`the reply holds an object of over ${MAX_PIECE_BYTES / MIB} MiB`);
    return items;
  }

  /** Returns the list with its items left out. Throws if the reply was cut short. */
  end(): unknown {
    if (this.left !== 0) throw new SyntaxError('the list is cut short');
    return { metadata: this.metadata, items: [] };
  }
}
