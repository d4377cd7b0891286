import type { Document } from 'mongodb';
import { nearestDouble, sideOfDouble } from '../numbers.js';
import { contains, includes, type Range } from '../period.js';
import {
  LAST_DATE,
  LOW_RANK,
  NULL_RANK,
  QUARTER_HOUR_MS,
  TimeCodec,
  type Rank,
  type Test,
} from './codec.js';

/**
 * From 1973 to 5138. No number is within this both as seconds and as milliseconds, so one in the
 * wrong unit has no time, and is never taken for 1970 and deleted.
 */
const EPOCH_TIMES: Range = { start: 1e11, end: 1e14 };
const NUMBER_TYPES = ['number', 'int', 'long', 'double', 'decimal'];

export class EpochCodec extends TimeCodec {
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
    const instant = this.placeOf(value);
    return includes(EPOCH_TIMES, instant) ? instant : undefined;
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

  /** Rounded down first, as a division could round a fraction up into the next slot. */
  override get slot(): Document {
    const whole = { $toLong: { $floor: `$${this.path}` } };
    return { $floor: { $divide: [whole, QUARTER_HOUR_MS / this.#unit] } };
  }

  protected override tests(range: Range): Test[] {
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
