import type { AbstractCursor, Db, Document } from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import { RotateError } from '../../errors.js';
import { isRenamed } from '../../mongo/errors.js';
import { rawCursor, RawValue } from '../../mongo/raw.js';
import { decodeVerbatim } from '../../mongo/verbatim.js';
import type { Member } from '../../series/members.js';
import { both } from '../plan/targets.js';
import { LayoutSource } from '../run/layout.js';
import type { RotatingCollection } from './collection.js';

export interface FollowOptions {
  filter: Document;
  signal: AbortSignal;
}

const POLL_MS = 250;
const RECORD_IDS = { sort: { $natural: -1 }, projection: { _id: 1 }, showRecordId: true };

export function pause(signal: AbortSignal): Promise<void> {
  return sleep(POLL_MS, undefined, { signal });
}

async function decoded(cursor: AbstractCursor): Promise<Document[]> {
  return (await rawCursor(cursor).toArray()).map((bytes) => decodeVerbatim(bytes as Buffer));
}

/** Filters on the server by `$documents`: in a change stream, every path would need rewriting. */
async function matching(db: Db, documents: Buffer[], filter: Document): Promise<Document[]> {
  if (documents.length === 0 || Object.keys(filter).length === 0)
    return documents.map((bytes) => decodeVerbatim(bytes));
  const $literal = documents.map((bytes) => new RawValue(bytes));
  return decoded(db.aggregate([{ $documents: { $literal } }, { $match: filter }]));
}

/** Yields an empty batch as soon as the stream is open: no insert after that is missed. */
export async function* watchInserts(
  db: Db,
  series: RotatingCollection,
  { filter, signal }: FollowOptions,
): AsyncGenerator<Document[]> {
  // The driver can leave a field as bytes only inside an array.
  const stream = series.watch<{ inserted: [Buffer] }>(
    [{ $match: { operationType: 'insert' } }, { $project: { inserted: ['$fullDocument'] } }],
    { fieldsAsRaw: { inserted: true }, maxAwaitTimeMS: POLL_MS },
  );
  try {
    let event = await stream.tryNext();
    yield [];
    for (; ; event = await stream.tryNext()) {
      signal.throwIfAborted();
      const documents: Buffer[] = [];
      for (let bytes = 0; event?.inserted; event = await stream.tryNext()) {
        documents.push(event.inserted[0]);
        bytes += event.inserted[0].length;
        if (bytes > 2 ** 20 || stream.bufferedCount() === 0) break;
      }
      yield await matching(db, documents, filter);
    }
  } finally {
    await stream.close();
  }
}

/** A standalone server has no change streams. Record ids grow with each insert, and survive a rename. */
export async function* pollInserts(
  db: Db,
  source: LayoutSource,
  { filter, signal }: FollowOptions,
): AsyncGenerator<Document[]> {
  /** Inserts may commit out of order, so each poll reads the last poll's records again. */
  const positions = new Map<string, { settled: number; newest: number; seen: Set<number> }>();

  async function* poll(member: Member, isFirst: boolean): AsyncGenerator<Document[]> {
    const { settled, newest, seen } = positions.get(member.id) ?? {
      settled: 0,
      newest: 0,
      seen: new Set(),
    };
    const find = { find: member.name, collectionUUID: member.uuid };
    const recent = new Map<number, unknown>();
    const newestFirst = { ...find, ...RECORD_IDS, ...(isFirst && { limit: 1 }) };
    for await (const bytes of rawCursor(db.runCursorCommand(newestFirst))) {
      const { $recordId, _id } = decodeVerbatim(bytes as Buffer);
      if (typeof $recordId !== 'number')
        throw new RotateError(
          'UNSUPPORTED',
          'Following a clustered collection needs a replica set.',
        );
      if ($recordId <= settled) break;
      recent.set($recordId, _id);
    }
    const [last = newest] = recent.keys();
    const unseen = isFirst ? [] : [...recent].filter(([recordId]) => !seen.has(recordId));
    const ids = unseen.map(([, id]) => id).reverse();
    const batches: Document[][] = [];
    for (let start = 0; start < ids.length; start += 10_000) {
      const wanted = both(filter, { _id: { $in: ids.slice(start, start + 10_000) } });
      batches.push(await decoded(db.runCursorCommand({ ...find, filter: wanted })));
    }
    positions.set(member.id, {
      settled: isFirst ? last : newest,
      newest: last,
      seen: new Set(recent.keys()),
    });
    yield* batches;
  }

  for (let isFirst = true; ; isFirst = false) {
    const { members } = await source.load();
    try {
      for (const member of members.filter(({ id, role }) => role === 'live' || positions.has(id))) {
        yield* poll(member, isFirst);
        if (member.role !== 'live') positions.delete(member.id);
      }
    } catch (error) {
      if (!isRenamed(error)) throw error;
    }
    yield [];
    await pause(signal);
  }
}
