import { DateTime } from 'luxon';
import { ObjectId, type Document } from 'mongodb';
import { withLuxonDefaults } from './luxon-defaults.js';
import { nearestDouble, sideOfDouble } from './numbers.js';
import { Calendar, contains, type Range } from './period.js';

export const TIME_FORMATS = ['date', 'millis', 'seconds', 'iso'] as const;
export type TimeFormat = (typeof TIME_FORMATS)[number];

const LAST_DATE = 8.64e15;
/** Every zone's offset is a multiple of this, so no such stretch has a period's boundary within it. */
const QUARTER_HOUR_MS = 900_000;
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

/** Dates are the default, and stored formats leave it unsaid. */
export function recordedFormat(format?: TimeFormat): TimeFormat | undefined {
  return format === 'date' ? undefined : format;
}

export function isObjectId(value: unknown): value is ObjectId {
  return (value as Partial<ObjectId> | undefined)?._bsontype === 'ObjectId';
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

  /** Expressions that a value between the range's bounds must also pass, to be a time. */
  protected tests(_range: Range): { passes: Document; fails: Document }[] {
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

  /** An expression for the time of a dated document, as a Date. */
  get asDate(): Document {
    return { $toDate: `$${this.path}` };
  }

  /** An expression that is equal only for dated documents of one period, and sorts as they do. */
  get slot(): Document {
    return { $floor: { $divide: [{ $toLong: this.asDate }, QUARTER_HOUR_MS] } };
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

/**
 * From 1973 to 5138. No number is within this both as seconds and as milliseconds, so one in the
 * wrong unit has no time, and is never taken for 1970 and deleted.
 */
const EPOCH_TIMES: Range = { start: 1e11, end: 1e14 };
const NUMBER_TYPES = ['number', 'int', 'long', 'double', 'decimal'];

class EpochCodec extends TimeCodec {
  readonly bsonType = 'number';
  readonly noun: string;
  override readonly sharesInstants = true;
  override readonly span = EPOCH_TIMES;
  /** In milliseconds. */
  readonly #unit: number;

  constructor(
    path: string,
    override readonly format: 'millis' | 'seconds',
  ) {
    super(path);
    this.#unit = format === 'seconds' ? 1000 : 1;
    this.noun = `a time in ${format === 'seconds' ? 'seconds' : 'milliseconds'} since 1970`;
  }

  instantOf(value: unknown): number | undefined {
    const instant = this.placeOf(value) ?? NaN;
    return instant >= EPOCH_TIMES.start && instant < EPOCH_TIMES.end ? instant : undefined;
  }

  override placeOf(operand: unknown): number | undefined {
    const double = nearestDouble(operand) ?? NaN;
    const instant = Math.round(double * this.#unit);
    if (!(Math.abs(instant) <= LAST_DATE)) return undefined;
    // Rounding must never carry a value across a bound that the server finds it below.
    const side = double - this.bound(instant) || sideOfDouble(operand, double);
    return side < 0 ? instant - 1 : instant;
  }

  bound(instant: number): number {
    return instant / this.#unit;
  }

  rankOf(value: unknown): Rank | undefined {
    if (value === null || value === undefined) return NULL_RANK;
    const double = nearestDouble(value);
    if (double === undefined || double > LAST_DATE) return undefined;
    if (!(double >= this.bound(-LAST_DATE))) return LOW_RANK;
    return sideOfDouble(value, double) === 0 ? double : undefined;
  }

  valueAt(rank: Rank): Rank {
    return rank;
  }

  override get types(): string[] {
    return NUMBER_TYPES;
  }

  /** The fraction is scaled apart, so that rounding cannot take a time into the next second. */
  override get asDate(): Document {
    const [field, unit] = [`$${this.path}`, this.#unit];
    const whole = { $floor: field };
    const fraction = { $round: { $multiply: [{ $subtract: [field, whole] }, unit] } };
    const parts = [
      { $multiply: [{ $toLong: whole }, unit] },
      { $toLong: { $min: [fraction, unit - 1] } },
    ];
    return { $toDate: { $add: parts } };
  }

  protected override tests(range: Range): { passes: Document; fails: Document }[] {
    if (contains(EPOCH_TIMES, range)) return [];
    const [first, last] = [EPOCH_TIMES.start, EPOCH_TIMES.end].map((instant) => [
      `$${this.path}`,
      this.bound(instant),
    ]);
    return [
      { passes: { $gte: first }, fails: { $lt: first } },
      { passes: { $lt: last }, fails: { $gte: last } },
    ];
  }
}

const MONTH_AND_DAY =
  '(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31';
const LEAP_YEAR = '[1-9][0-9](?:0[48]|[2468][048]|[13579][26])|(?:[2468][048]|[13579][26])00';
/** A real date, alone or before a T or a space. JavaScript and the server read it alike. */
const ISO_DATE = new RegExp(
  `^(?:[1-9][0-9]{3}-(?:${MONTH_AND_DAY})|(?:${LEAP_YEAR})-02-29)(?![^Tt ])`,
);
const ISO_CLOCK = /^.{11}([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,3}))?)?/;
const ISO_YEARS: Range = { start: Date.UTC(1000, 0, 2), end: Date.UTC(9999, 11, 31) };
const DAY_MS = 86_400_000;

/**
 * Text, whose date and clock are read as written, in the series' zone, whatever offset follows.
 * Dates have the same order under every collation and spelling. The times within a day need not.
 */
class IsoCodec extends TimeCodec {
  readonly bsonType = 'string';
  readonly noun = 'a string that begins with a date like 2026-01-31';
  override readonly format = 'iso';
  override readonly sharesInstants = true;
  override readonly isText = true;
  readonly #days: Calendar;

  constructor(
    path: string,
    override readonly zone: string,
  ) {
    super(path);
    this.#days = new Calendar('day', zone);
  }

  instantOf(value: unknown): number | undefined {
    if (typeof value !== 'string' || !ISO_DATE.test(value)) return undefined;
    const day = this.#days.parse(value.slice(0, 4) + value.slice(5, 7) + value.slice(8, 10))!;
    const [, hours = 0, minutes = 0, seconds = 0, fraction = ''] = ISO_CLOCK.exec(value) ?? [];
    const [hour, minute, second] = [+hours, +minutes, +seconds];
    const millisecond = +fraction.padEnd(3, '0');
    if (day.end - day.start === DAY_MS)
      return day.start + ((hour * 60 + minute) * 60 + second) * 1000 + millisecond;
    const time = this.#local(day.start, (start) =>
      start.set({ hour, minute, second, millisecond }),
    );
    return Math.max(day.start, Math.min(+time, day.end - 1));
  }

  /** A year or a month sorts just before its first day. */
  override placeOf(operand: unknown): number | undefined {
    const isShort = typeof operand === 'string' && /^\d{4}(-\d\d)?$/.test(operand);
    return this.instantOf(isShort ? `${operand}-01-01`.slice(0, 10) : operand);
  }

  /** As short as it can be, so that it sorts before every way to write the same time. */
  bound(instant: number): string {
    if (instant < ISO_YEARS.start) return '1000-01-01';
    if (instant >= ISO_YEARS.end) return '9999-12-32';
    const text = this.#local(instant, (time) => time.toISO({ includeOffset: false })!);
    if (instant === this.stepAt(instant).start) return text.slice(0, 10);
    return text.replace(/(?::00)?\.000$|0+$/, '');
  }

  /** A bound within a day is given twice, as a time after a space sorts before any after a T. */
  override query(start?: number, end?: number): Document {
    if ((start ?? end) === undefined) return {};
    const [from, to] = [this.bound(start ?? ALL_TIME.start), this.bound(end ?? ALL_TIME.end)];
    if (!`${from}${to}`.includes('T')) return { [this.path]: { $gte: from, $lt: to } };
    const spelled = (mark: string): Document => ({
      $gte: from.replace('T', mark),
      $lt: to.replace('T', mark),
    });
    const hasT = /^.{10}T/;
    return {
      [this.path]: { $gte: from.slice(0, 10), $lt: to },
      $or: [
        { [this.path]: { ...spelled('T'), $regex: hasT } },
        { [this.path]: { ...spelled(' '), $not: hasT } },
      ],
    };
  }

  override encode(instant: number): string {
    return this.#local(instant, (time) => time.toISO()!);
  }

  override stepAt(instant: number): Range {
    return this.#days.at(instant);
  }

  rankOf(value: unknown): Rank | undefined {
    if (value === null || value === undefined) return NULL_RANK;
    if (typeof value !== 'string') return nearestDouble(value) === undefined ? undefined : LOW_RANK;
    // From here up, JavaScript's order is not that of UTF-8.
    return /[\ud800-\uffff]/.test(value) ? undefined : value;
  }

  valueAt(rank: Rank): Rank {
    return rank;
  }

  override get least(): string {
    return '';
  }

  override get asDate(): Document {
    const read = (text: unknown, format: string, onError: unknown): Document => ({
      $dateFromString: { dateString: text, format, timezone: this.zone, onError },
    });
    const part = (start: number, length: number): Document => ({
      $substrCP: [`$${this.path}`, start, length],
    });
    const withClock = (length: number): Document => ({
      $concat: [this.slot, ' ', part(11, length)],
    });
    const day = read(this.slot, '%Y-%m-%d', null);
    return read(withClock(8), '%Y-%m-%d %H:%M:%S', read(withClock(5), '%Y-%m-%d %H:%M', day));
  }

  override get slot(): Document {
    return { $substrCP: [`$${this.path}`, 0, 10] };
  }

  override instantOfSlot(slot: unknown): number {
    return this.instantOf(slot)!;
  }

  protected override tests(): { passes: Document; fails: Document }[] {
    const field = `$${this.path}`;
    const input = { $cond: [{ $eq: [{ $type: field }, 'string'] }, field, ''] };
    const passes = { $regexMatch: { input, regex: ISO_DATE.source } };
    return [{ passes, fails: { $not: [passes] } }];
  }

  #local<T>(instant: number, use: (time: DateTime) => T): T {
    return withLuxonDefaults(() => use(DateTime.fromMillis(instant, { zone: this.zone })));
  }
}

/** `zone` is the series' own, in which an ISO string's date and clock are read. */
export function timeCodec(path: string, format: TimeFormat = 'date', zone = 'UTC'): TimeCodec {
  if (format === 'iso') return new IsoCodec(path, zone);
  if (format !== 'date') return new EpochCodec(path, format);
  return path === '_id' ? new ObjectIdCodec(path) : new DateCodec(path);
}
