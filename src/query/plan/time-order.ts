import type { Document } from 'mongodb';
import { ALL_TIME, isObjectId, type TimeCodec } from '../../model/time-codec.js';

/** Milliseconds, or an ObjectId's hex digits. */
export type Rank = number | string;

const NULL_RANK = -Infinity;
/** Numbers and strings sort between null and dates, in an order that only the server knows. */
const LOW_RANK = -Number.MAX_VALUE;

/** The server's order on a time field, for the values whose order the client can be sure of. */
export class TimeOrder {
  constructor(
    readonly time: TimeCodec,
    readonly direction: 1 | -1,
  ) {}

  /** Undefined for an array, or another value that could sort anywhere. */
  rankOf(value: unknown): Rank | undefined {
    if (this.time.path === '_id') return isObjectId(value) ? value.toHexString() : undefined;
    if (value === null || value === undefined) return NULL_RANK;
    if (typeof value === 'string' || typeof value === 'number') return LOW_RANK;
    return this.time.instantOf(value);
  }

  /** Whether documents of equal rank really are tied. */
  isExact(rank: Rank | undefined): rank is Rank {
    return rank !== undefined && rank !== LOW_RANK;
  }

  /** An unknown rank comes first, so that a merge stops as soon as it meets one. */
  isBefore(a: Rank | undefined, b: Rank | undefined): boolean {
    if (a === undefined || b === undefined) return b !== undefined;
    return this.direction === 1 ? a < b : a > b;
  }

  /** No document within the fence comes before this rank. */
  firstIn(fence: { start: number; end: number }): Rank {
    return this.rankOf(this.time.bound(this.direction === 1 ? fence.start : fence.end))!;
  }

  /** Matches all that ties with `value` or comes after it, and no time that comes before. */
  from(value: unknown): Document {
    const { path } = this.time;
    if (value === null || value === undefined) {
      return this.direction === 1 ? {} : { [path]: { $not: { $gte: new Date(ALL_TIME.start) } } };
    }
    return {
      [path]: this.direction === 1 ? { $not: { $lt: value }, $ne: null } : { $not: { $gt: value } },
    };
  }
}
