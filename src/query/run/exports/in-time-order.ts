import type { Rank } from '../../../model/time-codec.js';
import { singleValueAt } from '../../../mongo/scan.js';
import type { TimeOrder } from '../../plan/time-order.js';
import { NeedsFallback } from '../stale.js';

export interface Rows {
  rows: Buffer[];
  /** No later row comes before this rank. Absent if that is not known. */
  next?: Rank;
}

interface Ranked {
  rank: Rank;
  row: Buffer;
}

/**
 * Sorts by time within `budget` bytes. Blocks mostly follow one another in time, so that rows can be
 * given out as they come. Where too many must wait, the later half is left for another pass.
 * `pass` gives at least the rows whose rank is `from` or later.
 */
export async function* inTimeOrder(
  pass: (from?: Rank) => AsyncIterable<Rows>,
  order: TimeOrder,
  budget: number,
): AsyncGenerator<Buffer[]> {
  const timeOf = singleValueAt(order.time.path);
  const compare = (a: Ranked, b: Ranked): number =>
    a.rank === b.rank ? 0 : order.isBefore(a.rank, b.rank) ? -1 : 1;
  const rowsOf = (ranked: Ranked[]): Buffer[] => ranked.map(({ row }) => row);
  let waiting: Ranked[] = [];

  /** Sorts those that wait, and counts how many come before the rank. */
  function countBefore(rank: Rank): number {
    const position = waiting.sort(compare).findIndex((one) => !order.isBefore(one.rank, rank));
    return position < 0 ? waiting.length : position;
  }

  let from: Rank | undefined;
  do {
    let until: Rank | undefined;
    let bytes = 0;
    for await (const { rows, next } of pass(from)) {
      const first: Buffer[] = [];
      for (const row of rows) {
        const rank = order.time.rankOf(timeOf(row));
        if (!order.isExact(rank)) throw new NeedsFallback();
        if (rank === from) first.push(row);
        else if (from !== undefined && order.isBefore(rank, from)) continue;
        else if (until === undefined || order.isBefore(rank, until)) {
          // Where others are left out, a copy, as a part of a buffer keeps all of it in memory.
          waiting.push({ rank, row: (from ?? until) === undefined ? row : Buffer.from(row) });
          bytes += sizeOf(row);
        }
      }
      yield first;
      if (next !== undefined && waiting.some(({ rank }) => order.isBefore(rank, next))) {
        const ready = rowsOf(waiting.splice(0, countBefore(next)));
        for (const row of ready) bytes -= sizeOf(row);
        yield ready;
      }
      if (bytes > budget) {
        until = waiting.sort(compare)[waiting.length >> 1]!.rank;
        waiting = waiting.slice(0, countBefore(until));
        bytes = 0;
        for (const one of waiting) bytes += sizeOf((one.row = Buffer.from(one.row)));
      }
      if (until !== undefined && next !== undefined && !order.isBefore(next, until)) break;
    }
    yield rowsOf(waiting.splice(0).sort(compare));
    from = until;
  } while (from !== undefined);
}

/** With the objects that hold it. */
function sizeOf({ length }: Buffer): number {
  return length + 160;
}
