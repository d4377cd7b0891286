import { ObjectId, type Document } from 'mongodb';
import { sortOnServer } from './find-sorted.js';
import type { FindSpec } from './find-spec.js';
import { Given } from './given.js';
import { keyedProjection, type KeyedProjection } from './projection.js';
import { cannotResume, type Batches, type Query } from './query.js';
import { both } from './targets.js';
import { TimeMerge } from './time-merge.js';
import type { Rank, TimeOrder } from './time-order.js';

/** How far a cursor has come: the last rank, and the documents of that rank that it has given. */
interface Progress {
  rank: Rank;
  ties: Given;
}

function advance(
  progress: Progress | undefined,
  batch: Document[],
  order: TimeOrder,
  keys: KeyedProjection,
): Progress {
  const rankAt = (position: number): Rank => order.rankOf(keys.timeOf(batch[position]!))!;
  const rank = rankAt(batch.length - 1);
  let first = batch.length - 1;
  while (first > 0 && rankAt(first - 1) === rank) first--;
  const ties = progress?.rank === rank ? progress.ties : new Given();
  ties.add(batch.slice(first), keys);
  return { rank, ties };
}

/** What is left of a find: a filter that reaches back to the last rank, and a test for its ties. */
function remainderOf(
  spec: FindSpec,
  progress: Progress | undefined,
  order: TimeOrder,
  keys: KeyedProjection,
): { spec: FindSpec; unseen: (batch: Document[]) => Document[] } {
  if (!progress) return { spec, unseen: (batch) => batch };
  const { rank, ties } = progress;
  const isNewTie = ties.sieve(keys);
  const value =
    typeof rank === 'string' ? new ObjectId(rank) : Number.isFinite(rank) ? new Date(rank) : null;
  return {
    spec: { ...spec, filter: both(spec.filter, order.from(value)) },
    unseen: (batch) =>
      batch.filter(
        (document) => order.rankOf(keys.timeOf(document)) !== rank || isNewTie(document),
      ),
  };
}

/** Streams in time order, opening each archive only when its turn comes. It can resume anywhere. */
export async function* findByTime(query: Query, spec: FindSpec, order: TimeOrder): Batches {
  const keys = keyedProjection(spec.projection, order.time);
  let progress: Progress | undefined;
  let isFinished = false;
  const remainder = (): ReturnType<typeof remainderOf> => {
    if (progress?.ties.isComplete === false)
      throw cannotResume(query.source.name, 'too many of its documents have the same time');
    return remainderOf(spec, progress, order, keys);
  };

  yield* query.resuming(async function* (read) {
    // The series' time field has just been changed, so the fences say nothing about this order.
    if (read.layout.shape.time.path !== order.time.path) return;
    const rest = remainder();
    const merged = new TimeMerge(read, rest.spec, order, keys).batches();
    let step = await merged.next();
    for (; !step.done; step = await merged.next()) {
      const batch = rest.unseen(step.value);
      if (batch.length === 0) continue;
      await read.confirm();
      progress = advance(progress, batch, order, keys);
      if (keys.strip) batch.forEach(keys.strip);
      yield batch;
    }
    await read.confirm();
    isFinished = step.value;
  });
  if (isFinished) return;

  const rest = remainder();
  for await (const sorted of sortOnServer(query, { ...rest.spec, projection: keys.projection })) {
    const batch = rest.unseen(sorted);
    if (keys.strip) batch.forEach(keys.strip);
    yield batch;
  }
}
