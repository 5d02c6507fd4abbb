// Readers for the fields of a Kubernetes object that nothing has checked yet.

import { type Fields, isFields } from '../base/fields.js';
import { NONE } from '../base/lists.js';
import { quote } from '../base/text.js';

export class Malformed extends Error {}

export function fields(value: unknown, what: string): Fields {
  if (value === undefined || value === null) return {};
  if (!isFields(value)) throw new Malformed(`${what} is not an object`);
  return value;
}

function list(value: unknown, what: string): readonly unknown[] {
  if (value === undefined || value === null) return NONE;
  if (!Array.isArray(value)) throw new Malformed(`${what} is not a list`);
  return value;
}

/** `String` would throw on an object such as `{"toString": 1}`. */
export function textOf(value: unknown): string {
  return typeof value === 'object' ? '' : String(value ?? '');
}

export function checked<T>(value: unknown, what: string, parse: (text: string) => T | undefined): T {
  const isScalar = typeof value === 'string' || typeof value === 'number';
  const result = isScalar ? parse(String(value)) : undefined;
  if (result !== undefined) return result;
  if (typeof value === 'boolean') throw new Malformed(`${what} needs quotes, because YAML reads it as ${value}`);
  throw new Malformed(`${what} is ${isScalar ? `not valid: ${quote(String(value))}` : 'missing'}`);
}

/** Gathers the faults of an object's parts, each of which costs only that part. */
export class Parts {
  private first: string | undefined;
  private count = 0;

  get fault(): string | undefined {
    const others = this.count > 1 ? `, as are ${this.count - 1} more of its parts` : '';
    return this.first && `${this.first}, so it is ignored${others}`;
  }

  read<T>(part: () => T): T | undefined {
    try {
      return part();
    } catch (error) {
      if (!(error instanceof Malformed)) throw error;
      this.first ??= error.message;
      this.count++;
      return undefined;
    }
  }

  readLabel(value: unknown, what: string): string | undefined {
    return (value ?? '') === '' ? undefined : this.read(() => checked(value, what, asLabel));
  }

  /** An array that grew by pushing holds room for at least 17 items, so the result is copied. */
  readEach<T>(value: unknown, what: string, readItem: (item: unknown) => T | undefined): T[] {
    const items = this.read(() => list(value, what)) ?? NONE;
    return items
      .map((item) => this.read(() => readItem(item)))
      .filter((item) => item !== undefined)
      .slice();
  }
}

export const asLabel = (text: string): string | undefined =>
  /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/i.test(text) ? text.toLowerCase() : undefined;
