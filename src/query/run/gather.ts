import type { Document } from 'mongodb';
import type { Cursor } from '../../mongo/batch-cursor.js';
import { BATCH_BYTES } from '../../mongo/bulk.js';
import { RawValue } from '../../mongo/raw.js';
import { STREAM_BATCH } from '../plan/commands.js';
import { overLimit } from '../plan/exports/limits.js';
import { withoutUnion } from '../plan/gather.js';
import type { GatherPlan } from '../plan/read-plan.js';
import { PLACE } from '../plan/union.js';
import { batchesOf, NeedsFallback, type Batches, type ReadAttempt } from './attempt.js';
import { mapConcurrently } from './concurrently.js';
import { sortedRuns } from './exports/collect.js';
import { combine } from './group.js';

/** One collection's sorted keys. */
interface Stream {
  cursor: Cursor<Buffer>;
  rows: Buffer[];
  /** How many rows it puts into a round. That follows how many the last one took. */
  share: number;
}

function tooLarge(attempt: ReadAttempt, what: string): Error {
  const size = `${what} of over ${BATCH_BYTES / 2 ** 20} MB`;
  return withoutUnion(attempt, size, 'Narrow it with a filter or a limit');
}

/** The rows that a stream puts into a round: one at least, and no more than fit in `bytes`. */
function offerOf({ rows, share }: Stream, bytes: number): Buffer[] {
  const offer = rows.slice(0, share);
  const end = offer.findIndex(({ length }) => (bytes -= length + 8) < 0);
  return end < 0 ? offer : offer.slice(0, end || 1);
}

/**
 * Merges the collections' own orders, with the server doing all comparing. A round sorts the next
 * rows of each, and keeps the result up to where some collection's next row could come in.
 */
export async function* mergeOnServer(attempt: ReadAttempt, plan: GatherPlan): Batches {
  const { commands, merged } = plan;
  const cold = commands.filter(({ exported }) => exported);
  const runs = merged ? await sortedRuns(attempt, cold, merged.sort) : [];
  const hot = commands.filter(({ exported }) => !exported);
  let streams = [...runs, ...hot.map((command) => attempt.open<Buffer>(command, true))].map(
    (cursor): Stream => ({ cursor, rows: [], share: 64 }),
  );
  for (let left = plan.limit ?? Infinity; left > 0;) {
    await mapConcurrently(streams, async (stream) => {
      if (stream.rows.length < stream.share) stream.rows.push(...(await stream.cursor.next()));
    });
    streams = streams.filter(({ rows }) => rows.length > 0);
    if (streams.length === 0) return;
    const offers = streams.map((stream) => offerOf(stream, BATCH_BYTES / streams.length));
    const sent = offers.flatMap((offer, from) => offer.map((row) => ({ row, from })));
    if (sent.reduce((bytes, { row }) => bytes + row.length, 0) > BATCH_BYTES)
      throw merged
        ? overLimit('the documents that a sort compares at once', BATCH_BYTES)
        : tooLarge(attempt, 'a sort on values');

    const sorted: Document[] = [];
    const rows = sent.map(({ row }) => new RawValue(row));
    for await (const { documents } of combine(attempt, [{ rows }], plan.combine))
      sorted.push(...documents);
    const taken = streams.map(() => new Set<Buffer>());
    const end = sorted.findIndex((document) => {
      const { row, from } = sent[Number(document[PLACE])]!;
      const { size } = taken[from]!.add(row);
      const stream = streams[from]!;
      const hasMore = stream.rows.length > size || !stream.cursor.isExhausted;
      return size === offers[from]!.length && hasMore;
    });
    for (const [from, stream] of streams.entries()) {
      const own = taken[from]!;
      stream.rows = stream.rows.filter((row) => !own.has(row));
      stream.share = Math.min(STREAM_BATCH, 2 * own.size + 1);
    }
    const documents = sorted.slice(0, Math.min(left, end + 1 || Infinity));
    left -= documents.length;
    if (!merged) yield { documents };
    else {
      const inOrder = documents.map((document) => rows[Number(document[PLACE])]!);
      yield* combine(attempt, inOrder, merged.finish);
    }
  }
}

/** Fetches each collection's part of the input, and sends it all back for the rest of the pipeline. */
export async function* gather(attempt: ReadAttempt, plan: GatherPlan): Batches {
  let bytes = 0;
  const parts = await attempt.fanOut(plan.commands, async (command) => {
    const cursor = attempt.open<Buffer>(command, true);
    const part = { rows: [] as RawValue[], isEmpty: true };
    do {
      for (const row of await cursor.next()) {
        part.isEmpty = false;
        if ((bytes += row.length + 8) <= BATCH_BYTES) part.rows.push(new RawValue(row));
      }
    } while (!cursor.isExhausted && bytes <= BATCH_BYTES);
    return part;
  });
  if (bytes <= BATCH_BYTES) {
    const rows = parts.flatMap(({ rows }) => rows);
    return yield* combine(attempt, rows, plan.combine, plan.byName);
  }
  const [only, another] = plan.alone.filter((_, position) => !parts[position]!.isEmpty);
  if (!another) return yield* batchesOf(attempt.open(only!));
  if (plan.fallback) throw new NeedsFallback();
  throw tooLarge(attempt, 'a pipeline with an input');
}
