import { ObjectId, type Document } from 'mongodb';
import pLimit from 'p-limit';
import type { Feed } from './feed.js';
import { mostNeeded, STREAM_BATCH, type FindSpec } from './find-spec.js';
import { sortOnServer } from './find-sorted.js';
import { Given } from './given.js';
import { keyedProjection, type KeyedProjection } from './projection.js';
import { cannotResume, WIDTH, type Batches, type Query } from './query.js';
import type { Read } from './read.js';
import { both, targetsOf, type Target } from './targets.js';
import type { Rank, TimeOrder } from './time-order.js';

/** One collection's part in a merge. Until it is opened, its rank is the first its fence allows. */
interface Stream {
  target: Target;
  rank: Rank | undefined;
  feed?: Feed;
  documents: Document[];
  position: number;
}

/** How far a cursor has come: the last rank, and the documents of that rank that it has given. */
interface Progress {
  rank: Rank;
  ties: Given;
}

/** Merges the collections' own orders. Returns false on meeting a value that it cannot place. */
async function* merge(
  read: Read,
  spec: FindSpec,
  order: TimeOrder,
  keys: KeyedProjection,
): AsyncGenerator<Document[], boolean> {
  const targets = targetsOf(read.layout, spec.filter);
  const limit = mostNeeded(spec);
  const batchSize = read.query.options.batchSize || STREAM_BATCH;
  // Every unfenced collection is open from the start, so together they share one batch.
  const unfenced = targets.filter(({ member }) => !member.fence).length;
  const firstBatch = Math.min(batchSize, Math.max(4, Math.ceil((4 * batchSize) / unfenced)));
  const rankOf = (document: Document): Rank | undefined => order.rankOf(keys.timeOf(document));

  function open(stream: Stream): Feed {
    const { member, filter } = stream.target;
    const find = { find: member.name, filter, sort: spec.sort, projection: keys.projection, limit };
    stream.feed ??= read.feed(
      member,
      { ...find, batchSize: member.fence ? batchSize : firstBatch },
      { batchSize: unfenced > 50 ? firstBatch * 10 : batchSize },
    );
    stream.feed.prefetch();
    return stream.feed;
  }

  async function refill(stream: Stream): Promise<boolean> {
    stream.documents = await open(stream).next();
    stream.position = 0;
    stream.rank = stream.documents[0] && rankOf(stream.documents[0]);
    return stream.documents.length > 0;
  }

  // The stream to take from next is the last.
  const queue: Stream[] = [];
  function enqueue(stream: Stream): void {
    let position = queue.length;
    while (position > 0 && order.isBefore(queue[position - 1]!.rank, stream.rank)) position--;
    queue.splice(position, 0, stream);
  }
  /** Opens the archives whose turn is next, so that their replies are there by then. */
  function lookAhead(count: number): void {
    for (let position = queue.length - 1, left = count; position >= 0 && left > 0; position--) {
      if (queue[position]!.documents.length > 0) continue;
      open(queue[position]!);
      left--;
    }
  }

  const streams = (order.direction === 1 ? targets.toReversed() : targets).map(
    (target): Stream => ({
      target,
      rank: target.member.fence && order.firstIn(target.member.fence),
      documents: [],
      position: 0,
    }),
  );
  for (const stream of streams) if (stream.target.member.fence) enqueue(stream);
  if (limit === undefined || order.direction === 1) lookAhead(1);
  const unbounded = streams.filter(({ target }) => !target.member.fence);
  const filled = await (unfenced > WIDTH
    ? pLimit(WIDTH).map(unbounded, refill)
    : Promise.all(unbounded.map(refill)));
  unbounded.filter((_, position) => filled[position]).forEach(enqueue);

  let batch: Document[] = [];
  let archivesReached = 0;
  for (let stream = queue.pop(); stream; stream = queue.pop()) {
    const { documents } = stream;
    const rival = queue.at(-1);
    if (stream.position === 0 && documents.length > 0 && limit === undefined)
      stream.feed!.prefetch();
    while (stream.position < documents.length) {
      stream.rank = rankOf(documents[stream.position]!);
      if (rival && order.isBefore(rival.rank, stream.rank)) break;
      if (!order.isExact(stream.rank)) {
        if (batch.length > 0) yield batch;
        return false;
      }
      batch.push(documents[stream.position++]!);
    }
    if (stream.position === documents.length) {
      // Give out what there is before waiting for more: it may be all that the caller wants.
      if (batch.length > 0 && (!stream.feed?.isSpent || batch.length >= batchSize)) {
        yield batch;
        batch = [];
      }
      if (documents.length === 0) {
        open(stream);
        // With a limit, look only as far ahead as it has taken to come this far.
        lookAhead(limit === undefined ? 1 : Math.min(WIDTH, Math.floor(archivesReached++ / 2)));
      }
      if (!(await refill(stream))) continue;
    }
    enqueue(stream);
  }
  if (batch.length > 0) yield batch;
  return true;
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
    const merged = merge(read, rest.spec, order, keys);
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
