import type { Document } from 'mongodb';
import { createHash } from 'node:crypto';
import { RotateError } from '../../errors.js';
import type { Rank } from '../../model/time-codec.js';
import { serialize } from '../../mongo/bson.js';
import type { KeyedProjection } from '../plan/projection.js';
import type { FindRequest, ReadPlan } from '../plan/read-plan.js';
import { both } from '../plan/targets.js';
import { TimeOrder } from '../plan/time-order.js';
import type { Batch } from './attempt.js';
import type { LoadedLayout } from './layout.js';
import { ReturnedIds } from './returned-ids.js';

/** What is left of a request. It may match documents that have been returned, which must be skipped. */
interface Remainder {
  request: FindRequest;
  skipReturned: (batch: Batch) => Document[];
}

/** How far a cursor has come, in terms that stay true when the collections change. */
export interface ResumePoint {
  /** Takes note of a batch that is about to be returned. */
  advance(batch: Batch): void;
  /** Throws LAYOUT_CHANGED if the cursor cannot carry on. */
  resume(request: FindRequest, layout: LoadedLayout): Remainder;
}

/** The point for a plan that is returning documents. An `earlier` one stays, unless it cannot follow. */
export function resumePointFor(
  plan: ReadPlan,
  layout: LoadedLayout,
  earlier?: ResumePoint,
): ResumePoint {
  if (plan.kind === 'merge') return earlier ?? new TimePoint(plan.order, plan.keys);
  if (plan.kind === 'concatenate' && plan.keys)
    return earlier ?? new CollectionPoint(layout, plan.keys);
  return { advance() {}, resume: () => cannotResume(layout, 'toArray() starts over by itself') };
}

function cannotResume({ shape }: LoadedLayout, advice: string): never {
  throw new RotateError(
    'LAYOUT_CHANGED',
    `The collections of "${shape.name}" changed while a cursor was part way through, and it cannot carry on. Run it again; ${advice}.`,
  );
}

/** For an unsorted cursor: the collections that it has finished, and the documents that it has returned. */
class CollectionPoint implements ResumePoint {
  readonly #finished = new Set<string>();
  readonly #fromFinished = new ReturnedIds();
  /** By member id. There may be several, as a resume may put another collection first. */
  readonly #fromBegun = new Map<string, ReturnedIds>();
  #documentsMoved = false;
  #hasTwins = false;

  constructor(
    private readonly first: LoadedLayout,
    private readonly keys: KeyedProjection,
  ) {}

  advance({ documents, from, isLast }: Batch): void {
    // Either may be the one that was returned. Hashing contents to tell would slow every stream.
    if (this.#hasTwins)
      cannotResume(
        this.first,
        'two documents have the same _id and time, which only a sort by time tells apart',
      );
    const returned = this.#fromBegun.get(from!.id) ?? new ReturnedIds();
    this.#fromBegun.set(from!.id, returned.add(documents, this.keys));
    if (isLast) this.#finish(from!.id);
  }

  resume(request: FindRequest, layout: LoadedLayout): Remainder {
    const skipper = (returned: ReturnedIds): ((document: Document) => boolean) =>
      returned.isComplete
        ? returned.skipReturned(this.keys, () => (this.#hasTwins = true))
        : cannotResume(layout, 'sorted by time, a cursor of any length can resume');
    this.#hasTwins = false;
    // Once documents have moved, any collection may hold some that were returned.
    if ((this.#documentsMoved ||= layout.version !== this.first.version)) {
      for (const id of this.#fromBegun.keys()) this.#finish(id);
      this.#finished.clear();
    }
    const shared = this.#documentsMoved ? skipper(this.#fromFinished) : () => true;
    const own = new Map([...this.#fromBegun].map(([id, returned]) => [id, skipper(returned)]));
    return {
      request: { ...request, keyedBy: this.keys.time, finished: this.#finished },
      skipReturned: ({ documents, from }) => documents.filter(own.get(from!.id) ?? shared),
    };
  }

  #finish(id: string): void {
    this.#fromFinished.addAll(this.#fromBegun.get(id)!);
    this.#fromBegun.delete(id);
    this.#finished.add(id);
  }
}

const BY_CONTENTS = {
  idOf: (document: Document) =>
    createHash('sha256').update(serialize(document)).digest('base64').slice(0, 12),
  timeOf: () => null,
};

/** For a cursor in time order: the last time that it has returned, and the documents with that time. */
class TimePoint implements ResumePoint {
  #rank?: Rank;
  #ties = new ReturnedIds();
  /** The same documents by their contents, as two collections may have the same `_id` and time. */
  #contents = new ReturnedIds();

  constructor(
    private readonly order: TimeOrder,
    private readonly keys: KeyedProjection,
  ) {}

  advance({ documents }: Batch): void {
    if (documents.length === 0) return;
    const rank = this.#rankOf(documents.at(-1)!);
    if (rank !== this.#rank) [this.#ties, this.#contents] = [new ReturnedIds(), new ReturnedIds()];
    this.#rank = rank;
    const ties = documents.slice(documents.findLastIndex((one) => this.#rankOf(one) !== rank) + 1);
    this.#ties.add(ties, this.keys);
    this.#contents.add(ties, BY_CONTENTS);
  }

  resume(request: FindRequest, layout: LoadedLayout): Remainder {
    const { order, keys } = this;
    const rank = this.#rank!;
    if (!this.#ties.isComplete)
      cannotResume(layout, 'too many of its documents have the same time');
    const [isNew, looksNew] = [this.#ties.skipReturned(keys), this.#ties.skipReturned(keys)];
    const hasNewContents = this.#contents.skipReturned(BY_CONTENTS);
    const isPast = (document: Document): boolean =>
      order.isExact(this.#rankOf(document)) && this.#rankOf(document) !== rank;
    // A known `_id` with new contents is either a returned document that has been updated, or its twin.
    // It is the twin if the returned one turns up unchanged, so it waits until the ties have passed.
    const doubtful = new Set<Document>();
    const waiting: Document[] = [];
    return {
      request: { ...request, keyedBy: keys.time, filter: both(request.filter, order.from(rank)) },
      skipReturned: ({ documents, isLast }) => {
        for (const document of documents) {
          const isTie = this.#rankOf(document) === rank;
          if (isTie && !hasNewContents(document) && !isNew(document)) continue;
          if (isTie && !looksNew(document)) doubtful.add(document);
          waiting.push(document);
        }
        if (doubtful.size > 0 && !isLast && !documents.some(isPast)) return [];
        return waiting
          .splice(0)
          .filter((document) => !doubtful.delete(document) || isNew(document));
      },
    };
  }

  #rankOf(document: Document): Rank | undefined {
    return this.keys.time.rankOf(this.keys.timeOf(document));
  }
}
