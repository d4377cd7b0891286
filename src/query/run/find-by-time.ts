import { BSON, ObjectId, type Document } from 'mongodb';
import { createHash } from 'node:crypto';
import type { FindSpec } from '../plan/find-spec.js';
import { keyedProjection, type KeyedProjection } from '../plan/projection.js';
import { both } from '../plan/targets.js';
import type { Rank, TimeOrder } from '../plan/time-order.js';
import { sortOnServer } from './find-sorted.js';
import { Given } from './given.js';
import { cannotResume, type Batches, type Query } from './query.js';
import { TimeMerge } from './time-merge.js';

/** How far a cursor has come: the last rank, and the documents of that rank that it has given. */
interface Progress {
  rank: Rank;
  ties: Given;
  /** The same documents by their contents, as two collections may have the same `_id` and time. */
  contents: Given;
}

const BY_CONTENTS: KeyedProjection = {
  idOf: (document) =>
    createHash('sha256').update(BSON.serialize(document)).digest('base64').slice(0, 12),
  timeOf: () => null,
};

/** Leaves out the documents that have been given. It may keep some back until `isLast`. */
type Unseen = (batch: Document[], isLast?: boolean) => Document[];

function skipGiven(
  { rank, ties, contents }: Progress,
  order: TimeOrder,
  keys: KeyedProjection,
): Unseen {
  const rankOf = (document: Document): Rank | undefined => order.rankOf(keys.timeOf(document));
  const [isNew, looksNew] = [ties.sieve(keys), ties.sieve(keys)];
  const hasNewContents = contents.sieve(BY_CONTENTS);
  // One that was given and has been updated since, or another with its `_id` and time. It is the
  // latter if the one that was given turns up unchanged, so it waits until the ties have passed.
  const doubtful = new Set<Document>();
  const waiting: Document[] = [];
  return (batch, isLast = false) => {
    for (const document of batch) {
      const isTie = rankOf(document) === rank;
      if (isTie && !hasNewContents(document) && !isNew(document)) continue;
      if (isTie && !looksNew(document)) doubtful.add(document);
      waiting.push(document);
    }
    const isPast = (document: Document): boolean =>
      order.isExact(rankOf(document)) && rankOf(document) !== rank;
    if (doubtful.size > 0 && !isLast && !batch.some(isPast)) return [];
    return waiting.splice(0).filter((document) => !doubtful.delete(document) || isNew(document));
  };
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
  const next =
    progress?.rank === rank ? progress : { rank, ties: new Given(), contents: new Given() };
  next.ties.add(batch.slice(first), keys);
  next.contents.add(batch.slice(first), BY_CONTENTS);
  return next;
}

/** What is left of a find: a filter that reaches back to the last rank, and a test for its ties. */
function remainderOf(
  spec: FindSpec,
  progress: Progress | undefined,
  order: TimeOrder,
  keys: KeyedProjection,
): { spec: FindSpec; unseen: Unseen } {
  if (!progress) return { spec, unseen: (batch) => batch };
  const { rank } = progress;
  const unseen = skipGiven(progress, order, keys);
  const value =
    typeof rank === 'string' ? new ObjectId(rank) : Number.isFinite(rank) ? new Date(rank) : null;
  return {
    spec: { ...spec, filter: both(spec.filter, order.from(value)) },
    unseen,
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
    let step: IteratorResult<Document[], boolean>;
    do {
      step = await merged.next();
      // What still waits when the merge gives up is read again by the server's sort.
      const batch = step.done ? rest.unseen([], step.value) : rest.unseen(step.value);
      if (batch.length === 0) continue;
      await read.confirm();
      progress = advance(progress, batch, order, keys);
      if (keys.strip) batch.forEach(keys.strip);
      yield batch;
    } while (!step.done);
    await read.confirm();
    isFinished = step.value;
  });
  if (isFinished) return;

  const rest = remainder();
  const stripped = (batch: Document[]): Document[] => {
    if (keys.strip) batch.forEach(keys.strip);
    return batch;
  };
  for await (const sorted of sortOnServer(query, { ...rest.spec, projection: keys.projection }))
    yield stripped(rest.unseen(sorted));
  yield stripped(rest.unseen([], true));
}
