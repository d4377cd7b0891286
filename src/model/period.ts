import { DateTime, Info, type DateObjectUnits } from 'luxon';
import { RotateError } from '../errors.js';
import { withLuxonDefaults } from './luxon-defaults.js';

export const HOUR_MS = 3_600_000;
/** Of a day on which the clocks do not change. */
export const DAY_MS = 24 * HOUR_MS;

export const UNITS = ['day', 'week', 'month', 'year'] as const;
export type Unit = (typeof UNITS)[number];

/** Milliseconds since 1970; `start` is inside and `end` is not. */
export interface Range {
  start: number;
  end: number;
}

export interface Period extends Range {
  /** As it stands in an archive's name: 20261231, 2026W53, 202612 or 2026. */
  key: string;
  unit: Unit;
}

/** The instants whose periods have a four-digit year in every zone. */
export const NAMEABLE: Range = { start: Date.UTC(1001, 0), end: Date.UTC(9999, 0) };

const KEYS: Record<Unit, { format: string; pattern: RegExp; example: string }> = {
  day: {
    format: 'yyyyMMdd',
    pattern: /^(?<year>\d{4})(?<month>\d\d)(?<day>\d\d)$/,
    example: '2026-01-31',
  },
  week: {
    format: "kkkk'W'WW",
    pattern: /^(?<weekYear>\d{4})W(?<weekNumber>\d\d)$/,
    example: '2026-W05',
  },
  month: { format: 'yyyyMM', pattern: /^(?<year>\d{4})(?<month>\d\d)$/, example: '2026-01' },
  year: { format: 'yyyy', pattern: /^(?<year>\d{4})$/, example: '2026' },
};

// A fixed locale keeps the machine's digits and calendar out of names.
const locale = 'en-US';

/** UTC is told by its name, as asking Intl takes several milliseconds the first time. */
export function isZone(name: string): boolean {
  return /^utc$/i.test(name) || Info.isValidIANAZone(name);
}

export function unitOfKey(key: string): Unit {
  return UNITS.find((unit) => KEYS[unit].pattern.test(key))!;
}

export function overlaps(a: Range, b: Range): boolean {
  return a.start < b.end && b.start < a.end;
}

export function includes({ start, end }: Range, instant = NaN): boolean {
  return start <= instant && instant < end;
}

export function contains(outer: Range, inner: Range): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}

/** Consecutive periods, as a person would type them. */
export function rangeKey(periods: Pick<Period, 'key'>[]): string {
  const [first, last] = [periods[0]!.key, periods.at(-1)!.key];
  return first === last ? first : `${first}..${last}`;
}

/** The keys of those periods that none of `items` is of. */
export function periodsLacking(periods: Period[], items: { period: Period }[]): string[] {
  return periods
    .filter((one) => !items.some(({ period }) => overlaps(period, one)))
    .map(({ key }) => key);
}

/** Ten years of days. A longer range is a typing error, and its holds would not fit in the state. */
const LONGEST_RANGE = 3660;

function formatted(time: DateTime, format: string): string {
  return withLuxonDefaults(() => time.toFormat(format));
}

/** The first day of the period that `key` names, as a date without a zone. */
function firstDay(key: string, unit: Unit): DateTime | undefined {
  const groups = KEYS[unit].pattern.exec(key)?.groups;
  if (!groups || key.startsWith('0')) return undefined;
  const parts: DateObjectUnits = Object.fromEntries(
    Object.entries(groups).map(([name, digits]) => [name, Number(digits)]),
  );
  const day = withLuxonDefaults(() => DateTime.fromObject(parts, { zone: 'utc', locale }));
  return day.isValid ? day : undefined;
}

export class Calendar {
  readonly #periods = new Map<string, Period>();
  #latest?: Period;

  /** `earlierUnits` are those that the series had before; their archives still belong to it. */
  constructor(
    readonly unit: Unit,
    readonly zone: string,
    readonly earlierUnits: readonly Unit[] = [],
  ) {}

  at(instant: number): Period {
    if (this.#latest && includes(this.#latest, instant)) return this.#latest;
    const day = this.#local(instant).setZone('utc', { keepLocalTime: true });
    const period = this.#period(day.startOf(this.unit), this.unit);
    // Where clocks go back across midnight, yesterday's date comes again after today has begun.
    this.#latest = instant < period.end ? period : this.shift(period, 1);
    return this.#latest;
  }

  shift(period: Period, count: number): Period {
    const day = firstDay(period.key, period.unit)!;
    return this.#period(day.plus({ [period.unit]: count }), period.unit);
  }

  parse(key: string): Period | undefined {
    const known = this.#periods.get(key);
    if (known) return known;
    for (const unit of [this.unit, ...this.earlierUnits]) {
      const day = firstDay(key, unit);
      if (day) return this.#period(day, unit);
    }
    return undefined;
  }

  /** The same calendar, but reading the keys of every unit. */
  withAllUnits(): Calendar {
    return new Calendar(this.unit, this.zone, UNITS);
  }

  /** A period as a person types it, with or without dashes. */
  read(text: string): Period {
    const period = this.parse(text.trim().toUpperCase().replaceAll('-', ''));
    if (period) return period;
    throw new RotateError(
      'USAGE',
      `"${text}" is not a ${this.unit}. Write it like ${KEYS[this.unit].example}.`,
    );
  }

  /** One period, or all from one to another, as in 2024-01..2024-06. */
  readRange(text: string): Period[] {
    const ends = text.split('..');
    const refuse = (fault: string): never => {
      throw new RotateError('USAGE', `The range "${text}" ${fault}.`);
    };
    if (ends.length > 2 || (ends.length > 1 && ends.some((end) => !end.trim())))
      refuse(`needs a first and a last ${this.unit}, with ".." between them`);
    const [first, last] = [this.read(ends[0]!), this.read(ends.at(-1)!)];
    if (first.unit !== last.unit)
      refuse(`runs from a ${first.unit} to a ${last.unit}. Write both ends alike`);
    if (first.start > last.start) refuse('runs backwards. Put the earlier period first');
    const periods = [first];
    while (periods.at(-1)!.key !== last.key) {
      if (periods.push(this.shift(periods.at(-1)!, 1)) > LONGEST_RANGE)
        refuse(`has over ${LONGEST_RANGE} periods. Give a shorter one`);
    }
    return periods;
  }

  format(instant: number): string {
    return formatted(this.#local(instant), 'yyyy-MM-dd HH:mm').replace(' 00:00', '');
  }

  #local(instant: number): DateTime {
    return withLuxonDefaults(() => DateTime.fromMillis(instant, { zone: this.zone, locale }));
  }

  #period(day: DateTime, unit: Unit): Period {
    const key = formatted(day, KEYS[unit].format);
    const period = this.#periods.get(key) ?? {
      key,
      unit,
      start: this.#beginning(day),
      end: this.#beginning(day.plus({ [unit]: 1 })),
    };
    this.#periods.set(key, period);
    return period;
  }

  /** A day may have no midnight, or two; it begins at the first instant that bears its date. */
  #beginning(day: DateTime): number {
    const midnights = day.setZone(this.zone, { keepLocalTime: true }).getPossibleOffsets();
    return Math.min(...midnights.map((midnight) => midnight.toMillis()));
  }
}
