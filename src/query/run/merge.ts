import type { Document } from 'mongodb';
import type { Rank } from '../../model/time-codec.js';
import type { Cursor } from '../../mongo/batch-cursor.js';
import { CONCURRENCY } from '../plan/bundles.js';
import type { Command } from '../plan/commands.js';
import { bundleCommand } from '../plan/find.js';
import type { MergePlan } from '../plan/read-plan.js';
import { NeedsFallback, type Batches, type ReadAttempt } from './attempt.js';
import { mapConcurrently } from './concurrently.js';

const BUNDLES_AHEAD = 3;

/** One input of a merge. Until it is opened, its rank is the first that its fences allow. */
interface Stream {
  /** With more than one, a union is sent in their place. */
  finds: Command[];
  rank: Rank | undefined;
  cursor?: Cursor;
  documents: Document[];
  position: number;
}

/** Merges the collections' own orders, opening a fenced archive only when it is about to be needed. */
export class TimeMerge {
  /** The stream to take from next is the last. */
  readonly #queue: Stream[] = [];
  readonly #unfenced: Stream[] = [];
  #taken = 0;
  #archivesReached = 0;

  constructor(
    private readonly attempt: ReadAttempt,
    private readonly plan: MergePlan,
  ) {
    const { commands, order } = plan;
    for (const find of order.direction === 1 ? commands.toReversed() : commands) {
      const { fence } = find.members[0]!;
      const stream = {
        finds: [find],
        rank: fence && order.firstIn(fence),
        documents: [],
        position: 0,
      };
      if (fence) this.#enqueue(stream);
      else this.#unfenced.push(stream);
    }
  }

  /** Throws NeedsFallback on meeting a time that it cannot put in order. */
  async *batches(): Batches {
    const { order, limit, batchSize } = this.plan;
    const queue = this.#queue;
    if (limit === undefined || order.direction === 1) this.#lookAhead(1);
    const filled = await mapConcurrently(this.#unfenced, (stream) => this.#refill(stream));
    for (const [position, stream] of this.#unfenced.entries())
      if (filled[position]) this.#enqueue(stream);

    let batch: Document[] = [];
    for (let stream = queue.pop(); stream; stream = queue.pop()) {
      const { documents } = stream;
      const rival = queue.at(-1);
      if (stream.position === 0 && documents.length > 0 && limit === undefined)
        stream.cursor!.prefetch();
      while (stream.position < documents.length) {
        stream.rank = this.#rankOf(documents[stream.position]!);
        if (rival && order.isBefore(rival.rank, stream.rank)) break;
        if (!order.isExact(stream.rank)) {
          if (batch.length > 0) yield { documents: batch };
          throw new NeedsFallback();
        }
        batch.push(documents[stream.position++]!);
        this.#taken++;
      }
      if (stream.position === documents.length) {
        // Return what there is before waiting for more: it may be all that the caller wants.
        if (batch.length > 0 && (!stream.cursor?.isExhausted || batch.length >= batchSize)) {
          yield { documents: batch };
          batch = [];
        }
        if (documents.length === 0) this.#reach(stream);
        if (!(await this.#refill(stream))) continue;
      }
      this.#enqueue(stream);
    }
    yield { documents: batch, isLast: true };
  }

  #rankOf(document: Document): Rank | undefined {
    return this.plan.order.time.rankOf(this.plan.keys.timeOf(document));
  }

  #enqueue(stream: Stream): void {
    let position = this.#queue.length;
    while (position > 0 && this.plan.order.isBefore(this.#queue[position - 1]!.rank, stream.rank))
      position--;
    this.#queue.splice(position, 0, stream);
  }

  async #refill(stream: Stream): Promise<boolean> {
    stream.documents = await this.#open(stream).next();
    stream.position = 0;
    stream.rank = stream.documents[0] && this.#rankOf(stream.documents[0]);
    return stream.documents.length > 0;
  }

  /** Opens the fenced archive that comes next, and those after it that are likely to be needed. */
  #reach(stream: Stream): void {
    const { limit, bundle } = this.plan;
    const soFar = this.#archivesReached;
    // How many more archives the limit needs, if they are like those so far, with a margin.
    // The fewer have been seen, the fewer are opened on that estimate.
    const perArchive = this.#taken / (soFar + this.#unfenced.length);
    const expected = Math.floor((1.3 * (limit! - this.#taken)) / perArchive) || 0;
    if (bundle && !stream.cursor && this.#taken + soFar > 0 && expected > 2) {
      this.#openInBundles(stream, Math.min(expected, 24 * (soFar + 1)));
    } else {
      this.#open(stream);
      if (limit === undefined) this.#lookAhead(1);
      else if (!bundle) this.#lookAhead(Math.min(CONCURRENCY, expected, 2 * soFar));
    }
    this.#archivesReached += stream.finds.length;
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
    const streams = [first, ...this.#waiting(more).filter(({ cursor }) => !cursor)];
    const size = Math.ceil(streams.length / BUNDLES_AHEAD);
    while (streams.length > 0) {
      const [leader, ...absorbed] = streams.splice(0, size) as [Stream, ...Stream[]];
      for (const stream of absorbed) {
        leader.finds.push(...stream.finds);
        this.#queue.splice(this.#queue.lastIndexOf(stream), 1);
      }
      this.#open(leader);
    }
  }

  #open(stream: Stream): Cursor {
    const { attempt, plan } = this;
    const { finds } = stream;
    stream.cursor ??= attempt.open(
      finds.length > 1 ? bundleCommand(attempt, plan, finds) : finds[0]!,
    );
    stream.cursor.prefetch();
    return stream.cursor;
  }
}
