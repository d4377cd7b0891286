import { ObjectId, type Document } from 'mongodb';
import type { Range } from './period.js';

const LAST_DATE = 8.64e15;
const LAST_OBJECT_ID_SECOND = 0xffffffff;
/** From strings up, in the server's order. An array sorts as one of its elements. */
const SORTED_TYPES =
  'string object binData objectId bool date timestamp regex dbPointer javascript javascriptWithScope maxKey'.split(
    ' ',
  );

export const ALL_TIME: Range = { start: -LAST_DATE, end: LAST_DATE };

/** Sorts in JavaScript as its value does on the server. */
export type Rank = number | string;
export const NULL_RANK = -Infinity;
/** Of values that sort between null and every time, in an order that only the server knows. */
export const LOW_RANK = -Number.MAX_VALUE;

export function isObjectId(value: unknown): value is ObjectId {
  return (value as Partial<ObjectId> | undefined)?._bsontype === 'ObjectId';
}

/** How a series stores its time. A format is a subclass, and a line in `timeCodec`. */
export abstract class TimeCodec {
  /** As `$type` names it. */
  abstract readonly bsonType: string;
  /** For messages. */
  abstract readonly noun: string;
  /** The milliseconds from one instant that it can hold to the next. */
  readonly precision: number = 1;
  /** Whether different values can have the same instant. */
  readonly sharesInstants: boolean = false;
  readonly #steps: string[];

  constructor(readonly path: string) {
    this.#steps = path.split('.');
  }

  /** Undefined for anything but a single time. */
  abstract instantOf(value: unknown): number | undefined;

  /** The least value whose time is `instant` or later. */
  abstract bound(instant: number): Date | ObjectId;

  /** Undefined for an array, or another value that could sort anywhere. */
  abstract rankOf(value: unknown): Rank | undefined;

  /** The time that has this rank. */
  abstract valueAt(rank: Rank): unknown;

  /** Whether `{ $type: alias }` can match a time. */
  hasType(alias: string): boolean {
    return alias === this.bsonType;
  }

  /** The BSON types that sort after every time. */
  get typesAbove(): string[] {
    return SORTED_TYPES.slice(SORTED_TYPES.indexOf(this.bsonType) + 1);
  }

  /** The field's value, or the first array on the way to it. */
  valueIn(document: Document): unknown {
    let value: unknown = document;
    for (const step of this.#steps) {
      if (Array.isArray(value)) break;
      value = (value as Document | null | undefined)?.[step];
    }
    return value;
  }

  /** The plain range query. It also matches an array with elements around the range. */
  between({ start, end }: Range): Document {
    return { [this.path]: { $gte: this.bound(start), $lt: this.bound(end) } };
  }

  /**
   * Exactly the documents with a single time in the range. `$expr` compares across types, so
   * arrays, strings and missing values fall outside, and it still uses the field's index.
   */
  inside({ start, end }: Range): Document {
    const field = `$${this.path}`;
    return {
      $expr: { $and: [{ $gte: [field, this.bound(start)] }, { $lt: [field, this.bound(end)] }] },
    };
  }

  /** Every document, dated or not, that is inside none of the ranges. */
  outside(...ranges: Range[]): Document {
    const field = `$${this.path}`;
    return {
      $and: ranges.map(({ start, end }) => ({
        $expr: { $or: [{ $lt: [field, this.bound(start)] }, { $gte: [field, this.bound(end)] }] },
      })),
    };
  }
}

class DateCodec extends TimeCodec {
  readonly bsonType = 'date';
  readonly noun = 'a Date';

  instantOf(value: unknown): number | undefined {
    const instant = value instanceof Date ? value.getTime() : NaN;
    return Number.isNaN(instant) ? undefined : instant;
  }

  bound(instant: number): Date {
    return new Date(instant);
  }

  rankOf(value: unknown): Rank | undefined {
    if (value === null || value === undefined) return NULL_RANK;
    return typeof value === 'string' || typeof value === 'number'
      ? LOW_RANK
      : this.instantOf(value);
  }

  valueAt(rank: Rank): Date {
    return new Date(rank);
  }
}

class ObjectIdCodec extends TimeCodec {
  readonly bsonType = 'objectId';
  readonly noun = 'an ObjectId';
  override readonly precision = 1000;
  override readonly sharesInstants = true;

  instantOf(value: unknown): number | undefined {
    return isObjectId(value) ? value.getTimestamp().getTime() : undefined;
  }

  bound(instant: number): ObjectId {
    const second = Math.max(0, Math.ceil(instant / 1000));
    return second > LAST_OBJECT_ID_SECOND
      ? new ObjectId('f'.repeat(24))
      : ObjectId.createFromTime(second);
  }

  rankOf(value: unknown): Rank | undefined {
    return isObjectId(value) ? value.toHexString() : undefined;
  }

  valueAt(rank: Rank): ObjectId {
    return new ObjectId(rank as string);
  }
}

export function timeCodec(path: string): TimeCodec {
  return path === '_id' ? new ObjectIdCodec(path) : new DateCodec(path);
}
