import type { Document } from 'mongodb';
import { LOW_RANK, NULL_RANK, type Rank, type TimeCodec } from '../../model/time-codec.js';

/** The server's order on a time field, for the values whose order the client can be sure of. */
export class TimeOrder {
  constructor(
    readonly time: TimeCodec,
    readonly direction: 1 | -1,
  ) {}

  /** Whether documents of equal rank really are tied. */
  isExact(rank: Rank | undefined): rank is Rank {
    return rank !== undefined && rank !== LOW_RANK;
  }

  /** Whether it is the rank of one value that is not null. */
  isTime(rank: Rank | undefined): rank is Rank {
    return this.isExact(rank) && rank !== NULL_RANK;
  }

  /** An unknown rank comes first, so that a merge stops as soon as it meets one. */
  isBefore(a: Rank | undefined, b: Rank | undefined): boolean {
    if (a === undefined || b === undefined) return b !== undefined;
    // Among strings, only null and the values below every string have a number as their rank.
    if (typeof a !== typeof b) return (typeof a === 'number') === (this.direction === 1);
    return this.direction === 1 ? a < b : a > b;
  }

  /** No document within the fence comes before this rank. */
  firstIn(fence: { start: number; end: number }): Rank {
    return this.time.rankOf(this.time.bound(this.direction === 1 ? fence.start : fence.end))!;
  }

  /** Nor does any come after this one. */
  lastIn(fence: { start: number; end: number }): Rank {
    return this.firstIn({ start: fence.end, end: fence.start });
  }

  /** Matches all that has this rank or comes after it, and no time that comes before. */
  from(rank: Rank): Document {
    const { time, direction } = this;
    if (rank === NULL_RANK)
      return direction === 1 ? {} : { [time.path]: { $not: { $gte: time.least } } };
    const value = time.valueAt(rank);
    return {
      [time.path]: direction === 1 ? { $not: { $lt: value }, $ne: null } : { $not: { $gt: value } },
    };
  }
}
