import type { Db, Document } from 'mongodb';
import { rawCursor } from '../../mongo/raw.js';
import { decodeVerbatim } from '../../mongo/verbatim.js';
import { keyedProjection } from '../plan/projection.js';
import { LayoutSource } from '../run/layout.js';
import { ReturnedIds } from '../run/returned-ids.js';
import type { SeriesOptions } from '../run/shape.js';
import type { RotatingCollection } from './collection.js';
import { pause, pollInserts, watchInserts, type FollowOptions } from './follow.js';

interface TailOptions extends FollowOptions {
  count: number;
  follow: boolean;
}

async function* tailCapped(
  db: Db,
  name: string,
  { filter, count, follow, signal }: TailOptions,
): AsyncGenerator<Document, void> {
  const collection = db.collection(name);
  const options = { showRecordId: true, signal };
  function withPosition(bytes: Document): [number, Document] {
    const document = decodeVerbatim(bytes as Buffer);
    const recordId: number = document.$recordId;
    delete document.$recordId;
    return [recordId, document];
  }
  const newest = await rawCursor(
    collection.find(filter, { ...options, sort: { $natural: -1 }, limit: count || 1 }),
  )
    .map(withPosition)
    .toArray();
  let position = newest[0]?.[0] ?? 0;
  for (const [, document] of newest.slice(0, count).reverse()) yield document;
  while (follow) {
    const cursor = collection.find(filter, { ...options, tailable: true, awaitData: true });
    for await (const [recordId, document] of rawCursor(cursor).map(withPosition)) {
      if (recordId <= position) continue;
      position = recordId;
      yield document;
    }
    // A tailable cursor on an empty collection ends at once.
    await pause(signal);
  }
}

/** The last documents, oldest first, and then, if asked, each new one. */
export async function* tail(
  db: Db,
  series: RotatingCollection,
  seriesOptions: SeriesOptions,
  options: TailOptions,
): AsyncGenerator<Document, void> {
  const { filter, count, follow, signal } = options;
  const name = series.collectionName;
  const source = new LayoutSource(db, name, seriesOptions);
  const { members, shape, time: clusterTime } = await source.load();
  if (members.length === 1 && members[0]!.options.capped)
    return yield* tailCapped(db, name, options);

  const inserts =
    follow && (clusterTime ? watchInserts(db, series, options) : pollInserts(db, source, options));
  if (inserts) await inserts.next();
  const sort = { [shape.time.path]: -1 } as const;
  const newest =
    count > 0 ? await series.find(filter, { sort, limit: count, signal }).toArray() : [];
  yield* newest.reverse();
  if (!inserts) return;

  const keys = keyedProjection(undefined, shape.time);
  const isNew = new ReturnedIds().add(newest, keys).skipReturned(keys);
  for await (const documents of inserts) yield* documents.filter(isNew);
}
