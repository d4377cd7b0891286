import { DateTime } from 'luxon';
import type { Document } from 'mongodb';
import { Calendar, DAY_MS, HOUR_MS, includes, NAMEABLE } from '../model/period.js';
import { QUARTER_HOUR_MS, timeCodec, type TimeCodec } from '../model/time-codec.js';
import { warn } from './output.js';
import type { AskedRange } from './range.js';

/** The shortest that each usually is. */
const LENGTHS = { hour: HOUR_MS, day: DAY_MS, week: 7 * DAY_MS, month: 28 * DAY_MS };
/** Over this many, a span more likely comes from a stray date than from a wish to see them all. */
const MOST_BUCKETS = 50_000;

type BucketUnit = keyof typeof LENGTHS;

export function isBucketUnit(name: string): name is BucketUnit {
  return Object.hasOwn(LENGTHS, name);
}

/** A value or a bucket's label, and how many documents have it. */
export interface Tally {
  value: unknown;
  count: number;
}

/**
 * Counts by hour, day, week or month. The server only groups by slots that lie within one bucket,
 * so the buckets are those of the series' own calendar, whatever time zone data the server has.
 */
export class TimeBuckets {
  /** ISO strings are counted as written, so their clock has no daylight saving. */
  readonly #isWritten: boolean;
  readonly #calendar: Calendar;
  readonly #slotMs: number;

  constructor(
    private readonly unit: BucketUnit,
    private readonly time: TimeCodec,
    private readonly zone: string,
  ) {
    this.#isWritten = time.format === 'iso';
    this.#calendar = new Calendar(unit === 'hour' ? 'day' : unit, this.#isWritten ? 'UTC' : zone);
    this.#slotMs = /^utc$/i.test(zone) ? Math.min(LENGTHS[unit], LENGTHS.day) : QUARTER_HOUR_MS;
  }

  /** The `$group` that gives the rows for `tally`. A document with no time has the slot null. */
  get stage(): Document {
    const field = `$${this.time.path}`;
    let slot: Document;
    if (this.#isWritten) {
      const start = { $substrCP: [field, 0, this.unit === 'hour' ? 13 : 11] };
      slot = { $cond: [{ $eq: [{ $type: field }, 'string'] }, start, null] };
    } else {
      const isNumber = this.time.bsonType === 'number';
      const number = isNumber ? field : { $toLong: { $toDate: field } };
      const size = isNumber ? this.time.bound(this.#slotMs) : this.#slotMs;
      // A division could round a fraction of a second up, into the next slot.
      const whole = isNumber ? { $floor: number } : number;
      const index = { $toDouble: { $floor: { $divide: [whole, size] } } };
      slot = { $cond: [this.time.inside(NAMEABLE).$expr, index, null] };
    }
    return { $group: { _id: slot, count: { $sum: 1 } } };
  }

  /** The buckets in order, empty ones too, and last the documents with no time. */
  tally(rows: Document[], range: AskedRange): Tally[] {
    const written = timeCodec('time', 'iso');
    const slots: { instant: number; count: number }[] = [];
    let undated = 0;
    for (const { _id, count } of rows) {
      const instant =
        typeof _id === 'string'
          ? written.instantOf(_id.length > 10 ? `${_id}:00` : _id)
          : (_id ?? NaN) * this.#slotMs;
      if (includes(NAMEABLE, instant)) slots.push({ instant: instant!, count });
      else undated += count;
    }
    slots.sort((a, b) => a.instant - b.instant);

    const [from, to] = [range.start, range.end ?? range.now].map((edge) => this.#onClock(edge));
    let next = from ?? slots[0]?.instant ?? Infinity;
    const end = to ?? slots.at(-1)?.instant ?? -Infinity;
    const isFilled = (end - next) / LENGTHS[this.unit] <= MOST_BUCKETS;
    if (!isFilled)
      warn(`Empty ${this.unit}s are left out, as there are too many. Narrow --from and --to.`);
    const counts = new Map<string, number>();
    const fillTo = (instant: number): void => {
      while (isFilled && next < instant) {
        const bucket = this.#at(next);
        if (!counts.has(bucket.label)) counts.set(bucket.label, 0);
        next = bucket.end;
      }
    };
    for (const { instant, count } of slots) {
      fillTo(Math.min(instant, end));
      const { label } = this.#at(instant);
      counts.set(label, (counts.get(label) ?? 0) + count);
    }
    fillTo(end);
    const tallies = Array.from(counts, ([value, count]): Tally => ({ value, count }));
    return undated > 0 ? [...tallies, { value: null, count: undated }] : tallies;
  }

  #onClock(instant?: number): number | undefined {
    if (instant === undefined) return undefined;
    const offset = this.#isWritten ? DateTime.fromMillis(instant, { zone: this.zone }).offset : 0;
    return Math.max(NAMEABLE.start, Math.min(instant + offset * 60_000, NAMEABLE.end));
  }

  /** An hour's label has its offset, which tells apart the two that a night may have. */
  #at(instant: number): { label: string; end: number } {
    if (this.unit !== 'hour') {
      const { key, end } = this.#calendar.at(instant);
      return { label: key.replace(/^\d{4}|(?<=^\d{6})(?=\d)/g, '$&-'), end };
    }
    const local = DateTime.fromMillis(instant, { zone: this.#calendar.zone });
    const text = local.toISO({ includeOffset: !this.#isWritten })!;
    const elapsed = (local.minute * 60 + local.second) * 1000 + local.millisecond;
    return { label: `${text.slice(0, 13)}:00${text.slice(23)}`, end: instant - elapsed + HOUR_MS };
  }
}
