import type { Document, ObjectId } from 'mongodb';
import type { Range } from '../period.js';

export const TIME_FORMATS = ['date', 'millis', 'seconds', 'iso'] as const;
export type TimeFormat = (typeof TIME_FORMATS)[number];

export const LAST_DATE = 8.64e15;
/** Every zone's offset is a multiple of this, so no such stretch has a period's boundary within it. */
export const QUARTER_HOUR_MS = 900_000;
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

/** Dates are the default, and stored formats leave it unsaid. */
export function recordedFormat(format?: TimeFormat): TimeFormat | undefined {
  return format === 'date' ? undefined : format;
}

/** A condition as two expressions, as an index cannot answer a `$not`. */
export interface Test {
  passes: Document;
  fails: Document;
}

/** How a series stores its time. A format is a subclass, and a line in `timeCodec`. */
export abstract class TimeCodec {
  /** As `$type` names it. */
  abstract readonly bsonType: string;
  readonly format: TimeFormat = 'date';
  /** For messages. */
  abstract readonly noun: string;
  /** The milliseconds from one instant that it can hold to the next. */
  readonly precision: number = 1;
  /** Whether different values can have the same instant. */
  readonly sharesInstants: boolean = false;
  /** The instants that it can hold. */
  readonly span: Range = ALL_TIME;
  /** Whether a collation can change the order of its values. */
  readonly isText: boolean = false;
  /** The zone that it reads values in, if their instants depend on one. */
  readonly zone?: string;
  readonly #steps: string[];

  constructor(readonly path: string) {
    this.#steps = path.split('.');
  }

  /** Undefined for anything but a single time. */
  abstract instantOf(value: unknown): number | undefined;

  /** The least value whose time is `instant` or later. */
  abstract bound(instant: number): Date | ObjectId | number | string;

  /** What a new document with this time stores. */
  encode(instant: number): unknown {
    return this.bound(instant);
  }

  /** The instants that the order of values cannot tell from this one. */
  stepAt(instant: number): Range {
    return { start: instant, end: instant + this.precision };
  }

  /** Where a value that a filter compares with falls among the times. It need not be one itself. */
  placeOf(operand: unknown): number | undefined {
    return this.instantOf(operand);
  }

  /** The times that a regular expression without flags can match, if that is known. */
  rangeOfPattern(_source: string): Range | undefined {
    return undefined;
  }

  /** Expressions that a value between the range's bounds must also pass, to be a time. */
  protected tests(_range: Range): Test[] {
    return [];
  }

  /** Undefined for an array, or another value that could sort anywhere. */
  abstract rankOf(value: unknown): Rank | undefined;

  /** The time that has this rank. */
  abstract valueAt(rank: Rank): unknown;

  /** Whether settings name this field and format. */
  isNamedBy({
    timeField,
    timeFormat = 'date',
  }: {
    timeField?: string;
    timeFormat?: TimeFormat;
  }): boolean {
    return timeField === this.path && timeFormat === this.format;
  }

  /** What a manifest says of it. */
  get recorded(): { timeField: string; timeFormat?: TimeFormat; timezone?: string } {
    return { timeField: this.path, timeFormat: recordedFormat(this.format), timezone: this.zone };
  }

  /** The aliases with which `$type` can match a time. */
  get types(): string[] {
    return [this.bsonType];
  }

  /** No value with an exact rank, null aside, sorts before this one. */
  get least(): unknown {
    return this.bound(ALL_TIME.start);
  }

  /** An expression for whether a document has a single time. */
  get isDated(): Document {
    return this.inside(ALL_TIME).$expr as Document;
  }

  /** An expression that is equal only for dated documents of one period, and sorts as they do. */
  get slot(): Document {
    return { $floor: { $divide: [{ $toLong: { $toDate: `$${this.path}` } }, QUARTER_HOUR_MS] } };
  }

  instantOfSlot(slot: unknown): number {
    return Number(slot) * QUARTER_HOUR_MS;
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

  /** The filter that a person would write for the times from `start` and before `end`. */
  query(start?: number, end?: number): Document {
    const bounds = {
      ...(start !== undefined && { $gte: this.bound(start) }),
      ...(end !== undefined && { $lt: this.bound(end) }),
    };
    return (start ?? end) === undefined ? {} : { [this.path]: bounds };
  }

  /** The plain range query. It also matches an array with elements around the range. */
  between({ start, end }: Range): Document {
    return { [this.path]: { $gte: this.bound(start), $lt: this.bound(end) } };
  }

  /**
   * Exactly the documents with a single time in the range. `$expr` compares across types, so
   * arrays, strings and missing values fall outside, and it still uses the field's index.
   */
  inside(range: Range): Document {
    const field = `$${this.path}`;
    const bounds = [
      { $gte: [field, this.bound(range.start)] },
      { $lt: [field, this.bound(range.end)] },
    ];
    return { $expr: { $and: [...bounds, ...this.tests(range).map(({ passes }) => passes)] } };
  }

  /** Every document, dated or not, that is inside none of the ranges. */
  outside(...ranges: Range[]): Document {
    return {
      $and: ranges.map((range) => ({
        $expr: { $or: [...this.#beyond(range), ...this.tests(range).map(({ fails }) => fails)] },
      })),
    };
  }

  /** The documents that sort outside the range. Unlike `outside`, an index always answers it. */
  beyond(range: Range): Document {
    return { $expr: { $or: this.#beyond(range) } };
  }

  #beyond({ start, end }: Range): Document[] {
    const field = `$${this.path}`;
    return [{ $lt: [field, this.bound(start)] }, { $gte: [field, this.bound(end)] }];
  }
}
