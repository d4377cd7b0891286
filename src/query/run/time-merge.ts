import type { Document } from 'mongodb';
import { isWorthBundling, readUnion, type Bundle } from '../plan/bundles.js';
import { safeSort } from '../plan/clustered-sort.js';
import { mostNeeded, STREAM_BATCH, type FindSpec } from '../plan/find-spec.js';
import { isFindOnly, type KeyedProjection } from '../plan/projection.js';
import { targetsOf } from '../plan/targets.js';
import type { Rank, TimeOrder } from '../plan/time-order.js';
import { mapAtWidth, WIDTH } from './fan-out.js';
import type { Feed } from './feed.js';
import type { Read } from './read.js';

/** A bundle is sorted and given whole, which pays only for a small limit. */
const LARGEST_BUNDLED_LIMIT = 1000;
const BUNDLES_AHEAD = 3;

type StreamFeed = Pick<Feed, 'next' | 'prefetch' | 'isSpent'>;

/** An answer that is under way, as one reply. */
function wholeFeed(answer: Promise<Document[]>): StreamFeed {
  // A failure is reported by `next`, or does not matter as the limit is met first.
  answer.catch(() => {});
  const left = [answer];
  return {
    next: async () => left.pop() ?? [],
    prefetch() {},
    get isSpent() {
      return left.length === 0;
    },
  };
}

/** One part in a merge. Until it is opened, its rank is the first that its fences allow. */
interface Stream {
  bundle: Bundle;
  rank: Rank | undefined;
  feed?: StreamFeed;
  documents: Document[];
  position: number;
}

/** Merges the collections' own orders, opening a fenced archive only when its turn is near. */
export class TimeMerge {
  /** The stream to take from next is the last. */
  readonly #queue: Stream[] = [];
  readonly #unfenced: Stream[] = [];
  readonly #limit?: number;
  readonly #batchSize: number;
  readonly #mayBundle: boolean;
  #taken = 0;
  #archivesReached = 0;

  constructor(
    private readonly read: Read,
    private readonly spec: FindSpec,
    private readonly order: TimeOrder,
    private readonly keys: KeyedProjection,
  ) {
    const { filter } = spec;
    const { projection } = keys;
    const targets = targetsOf(read.layout, filter);
    this.#limit = mostNeeded(spec);
    this.#batchSize = read.query.options.batchSize || STREAM_BATCH;
    this.#mayBundle =
      (this.#limit ?? Infinity) <= LARGEST_BUNDLED_LIMIT &&
      !isFindOnly(projection) &&
      isWorthBundling(read, targets, { filter, projection });
    for (const target of order.direction === 1 ? targets.reverse() : targets) {
      const { fence } = target.member;
      const rank = fence && order.firstIn(fence);
      const stream: Stream = { bundle: [target], rank, documents: [], position: 0 };
      if (fence) this.#enqueue(stream);
      else this.#unfenced.push(stream);
    }
  }

  /** Returns false on meeting a value that it cannot place. */
  async *batches(): AsyncGenerator<Document[], boolean> {
    const { order } = this;
    const queue = this.#queue;
    if (this.#limit === undefined || order.direction === 1) this.#lookAhead(1);
    const filled = await mapAtWidth(this.#unfenced, (stream) => this.#refill(stream));
    for (const [position, stream] of this.#unfenced.entries())
      if (filled[position]) this.#enqueue(stream);

    let batch: Document[] = [];
    for (let stream = queue.pop(); stream; stream = queue.pop()) {
      const { documents } = stream;
      const rival = queue.at(-1);
      if (stream.position === 0 && documents.length > 0 && this.#limit === undefined)
        stream.feed!.prefetch();
      while (stream.position < documents.length) {
        stream.rank = this.#rankOf(documents[stream.position]!);
        if (rival && order.isBefore(rival.rank, stream.rank)) break;
        if (!order.isExact(stream.rank)) {
          if (batch.length > 0) yield batch;
          return false;
        }
        batch.push(documents[stream.position++]!);
        this.#taken++;
      }
      if (stream.position === documents.length) {
        // Give out what there is before waiting for more: it may be all that the caller wants.
        if (batch.length > 0 && (!stream.feed?.isSpent || batch.length >= this.#batchSize)) {
          yield batch;
          batch = [];
        }
        if (documents.length === 0) this.#reach(stream);
        if (!(await this.#refill(stream))) continue;
      }
      this.#enqueue(stream);
    }
    if (batch.length > 0) yield batch;
    return true;
  }

  #rankOf(document: Document): Rank | undefined {
    return this.order.rankOf(this.keys.timeOf(document));
  }

  #enqueue(stream: Stream): void {
    let position = this.#queue.length;
    while (position > 0 && this.order.isBefore(this.#queue[position - 1]!.rank, stream.rank))
      position--;
    this.#queue.splice(position, 0, stream);
  }

  async #refill(stream: Stream): Promise<boolean> {
    stream.documents = await this.#open(stream).next();
    stream.position = 0;
    stream.rank = stream.documents[0] && this.#rankOf(stream.documents[0]);
    return stream.documents.length > 0;
  }

  /** A fenced archive's turn has come. Those after it are asked too, if they are likely to be needed. */
  #reach(stream: Stream): void {
    const soFar = this.#archivesReached;
    // Were the rest like those so far, with a margin. An estimate from few is trusted less far.
    const perArchive = this.#taken / (soFar + this.#unfenced.length);
    const expected = Math.floor((1.3 * (this.#limit! - this.#taken)) / perArchive) || 0;
    if (this.#mayBundle && !stream.feed && this.#taken + soFar > 0 && expected > 2) {
      this.#openInBundles(stream, Math.min(expected, 24 * (soFar + 1)));
    } else {
      this.#open(stream);
      if (this.#limit === undefined) this.#lookAhead(1);
      else if (!this.#mayBundle) this.#lookAhead(Math.min(WIDTH, expected, 2 * soFar));
    }
    this.#archivesReached += stream.bundle.length;
  }

  /** The next streams that have given nothing yet, nearest first. */
  #waiting(count: number): Stream[] {
    const found: Stream[] = [];
    for (let position = this.#queue.length - 1; position >= 0 && found.length < count; position--)
      if (this.#queue[position]!.documents.length === 0) found.push(this.#queue[position]!);
    return found;
  }

  #lookAhead(count: number): void {
    for (const stream of this.#waiting(count)) this.#open(stream);
  }

  #openInBundles(first: Stream, more: number): void {
    const streams = [first, ...this.#waiting(more).filter(({ feed }) => !feed)];
    const size = Math.ceil(streams.length / BUNDLES_AHEAD);
    while (streams.length > 0) {
      const [leader, ...absorbed] = streams.splice(0, size) as [Stream, ...Stream[]];
      for (const stream of absorbed) {
        leader.bundle.push(...stream.bundle);
        this.#queue.splice(this.#queue.lastIndexOf(stream), 1);
      }
      this.#open(leader);
    }
  }

  #open(stream: Stream): StreamFeed {
    stream.feed ??= stream.bundle.length > 1 ? this.#bundleFeed(stream) : this.#ownFeed(stream);
    stream.feed.prefetch();
    return stream.feed;
  }

  #ownFeed({ bundle: [{ member, filter }] }: Stream): Feed {
    const [batchSize, unfenced] = [this.#batchSize, this.#unfenced.length];
    // Every unfenced collection is open from the start, so together they share a few batches.
    const share = Math.min(batchSize, Math.max(4, Math.ceil((4 * batchSize) / unfenced)));
    const find = {
      find: member.name,
      filter,
      sort: safeSort(this.read, [member], this.spec.sort, filter),
      projection: this.keys.projection,
      limit: this.#limit,
      batchSize: member.fence ? batchSize : share,
    };
    return this.read.feed(member, find, { batchSize: unfenced > 50 ? share * 10 : batchSize });
  }

  #bundleFeed({ bundle }: Stream): StreamFeed {
    const { projection } = this.keys;
    const members = bundle.map(({ member }) => member);
    const $sort = safeSort(this.read, members, this.spec.sort, this.spec.filter);
    const top = [{ $sort }, { $limit: this.#limit }];
    const together = [...top, ...(projection ? [{ $project: projection }] : [])];
    return wholeFeed(readUnion(this.read, bundle, top, together));
  }
}
