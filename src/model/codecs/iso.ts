import { DateTime } from 'luxon';
import type { Document } from 'mongodb';
import { withLuxonDefaults } from '../luxon-defaults.js';
import { nearestDouble } from '../numbers.js';
import { Calendar, DAY_MS, type Range } from '../period.js';
import { sortsAsUtf8 } from '../strings.js';
import { ALL_TIME, LOW_RANK, NULL_RANK, TimeCodec, type Rank, type Test } from './codec.js';

const MONTH_AND_DAY =
  '(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31';
const LEAP_YEAR = '[1-9][0-9](?:0[48]|[2468][048]|[13579][26])|(?:[2468][048]|[13579][26])00';
/** A real date, alone or before a T or a space. JavaScript and the server read it alike. */
const ISO_DATE = new RegExp(
  `^(?:[1-9][0-9]{3}-(?:${MONTH_AND_DAY})|(?:${LEAP_YEAR})-02-29)(?![^Tt ])`,
);
const ISO_CLOCK = /^.{11}([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,3}))?)?/;
/** A pattern's leading year, month or day, unless a quantifier makes its last digit optional. */
const DATE_PREFIX = /^\^(\d{4}(?:-\d\d){0,2})(?![*?{(\\])/;
const ISO_YEARS: Range = { start: Date.UTC(1000, 0, 2), end: Date.UTC(9999, 11, 31) };

/**
 * Text, whose date and clock are read as written, in the series' zone, whatever offset follows.
 * Dates have the same order under every collation and spelling. The times within a day need not.
 */
export class IsoCodec extends TimeCodec {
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

  override rangeOfPattern(source: string): Range | undefined {
    const prefix = source.includes('|') ? undefined : DATE_PREFIX.exec(source)?.[1];
    const start = this.placeOf(prefix);
    if (start === undefined) return undefined;
    const unit = (['year', 'month', 'day'] as const)[prefix!.split('-').length - 1]!;
    return new Calendar(unit, this.zone).at(start);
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
    return sortsAsUtf8(value) ? value : undefined;
  }

  valueAt(rank: Rank): Rank {
    return rank;
  }

  override get least(): string {
    return '';
  }

  override get slot(): Document {
    return { $substrCP: [`$${this.path}`, 0, 10] };
  }

  override instantOfSlot(slot: unknown): number {
    return this.instantOf(slot)!;
  }

  protected override tests(): Test[] {
    const field = `$${this.path}`;
    const input = { $cond: [{ $eq: [{ $type: field }, 'string'] }, field, ''] };
    const passes = { $regexMatch: { input, regex: ISO_DATE.source } };
    return [{ passes, fails: { $not: [passes] } }];
  }

  #local<T>(instant: number, use: (time: DateTime) => T): T {
    return withLuxonDefaults(() =>
      use(DateTime.fromMillis(instant, { zone: this.zone, locale: 'en-US' })),
    );
  }
}
