import { Binary, type Db } from 'mongodb';
import { serialize } from '../../mongo/bson.js';
import { commandSized, insertCommand, readByIds, runWrite } from '../../mongo/bulk.js';
import { findCollection } from '../../mongo/collections.js';
import { MAJORITY, type CollectionRef } from '../../mongo/database.js';
import { hasEmptyTimestamp, timestampRepair } from '../../mongo/empty-timestamps.js';
import { BROKEN_RULES, REJECTIONS } from '../../mongo/errors.js';
import { rawFields, rawId, withoutId, type RawValue } from '../../mongo/raw.js';
import type { Lease } from '../leases.js';

export interface MoveBatch {
  db: Db;
  lock: Lease;
  from: CollectionRef;
  to: CollectionRef;
  ids: RawValue[];
}

export interface Moved {
  count: number;
  /** The ids that the target would not take. Their documents are still in the source. */
  rejected: RawValue[];
  /** Some were refused for what they hold, such as a value that an index cannot take. */
  unindexable?: boolean;
}

/** Deletes each document only if it still is what was read. Returns how many were. */
async function deleteUnchanged(db: Db, from: CollectionRef, documents: Buffer[]): Promise<number> {
  let deleted = 0;
  for (const group of commandSized(documents, ({ length }) => length + 128)) {
    const deletes = group.map((bytes) => ({
      q: {
        _id: { $eq: rawId(bytes) },
        // The largest documents leave no room in a command to give their _id twice.
        $expr: {
          $eq: [{ $unsetField: { field: '_id', input: '$$ROOT' } }, { $literal: withoutId(bytes) }],
        },
      },
      limit: 0,
    }));
    const command = { delete: from.name, collectionUUID: from.uuid, deletes };
    deleted += (await runWrite(db, { ...command, writeConcern: MAJORITY })).n;
  }
  return deleted;
}

/** Copies, then deletes. The batch is recorded first, so readers wait and a crash can be mended. */
export async function moveRecorded({ db, lock, from, to, ids }: MoveBatch): Promise<Moved> {
  // Ids that the target has are left out, so any that it has later on are copies from this batch.
  const present = (await readByIds(db, to, ids, { projection: { _id: 1 } })).map(rawId);
  const taken = new Set(present.map(({ key }) => key));
  const free = ids.filter(({ key }) => !taken.has(key));
  const moved: Moved = { count: 0, rejected: ids.filter(({ key }) => taken.has(key)) };
  if (free.length === 0) return moved;

  const batch = { from: from.name, to: to.name, ids: new Binary(serialize({ ...free })) };
  await lock.raiseVersion({ $set: { batch } });
  for (const group of commandSized(await readByIds(db, from, free), ({ length }) => length)) {
    const insert = { ...insertCommand(to, group), ordered: false, writeConcern: MAJORITY };
    const { writeErrors } = await runWrite(db, insert, { expected: REJECTIONS });
    const failed = new Set(writeErrors.map(({ index }) => group[index]!));
    const copied = group.filter((document) => !failed.has(document));
    const deleted = await deleteUnchanged(db, from, copied);
    if (deleted < copied.length) {
      // Someone changed these in the source meanwhile, so the copies are the stale ones.
      const stayed = await readByIds(db, from, copied.map(rawId));
      const keys = new Set(stayed.map((bytes) => rawId(bytes).key));
      const stale = copied.filter((bytes) => keys.has(rawId(bytes).key));
      await deleteUnchanged(db, to, stale);
    }
    moved.count += deleted;
    moved.unindexable ||= writeErrors.some(({ code }) => !BROKEN_RULES.includes(code));
    moved.rejected.push(...[...failed].map(rawId));
  }
  await lock.raiseVersion({ $unset: { batch: true } });
  return moved;
}

/** The move may have stopped between copying a document and putting back its Timestamp(0, 0). */
async function repairCopies({ db, from, to, ids }: MoveBatch): Promise<void> {
  const copies = await readByIds(db, to, ids);
  const suspects = copies.filter((copy) => !hasEmptyTimestamp(copy)).map(rawId);
  const originals = (await readByIds(db, from, suspects)).filter(hasEmptyTimestamp);
  if (originals.length === 0) return;
  const updates = originals.map(timestampRepair);
  await runWrite(db, { update: to.name, collectionUUID: to.uuid, updates, writeConcern: MAJORITY });
}

/** Goes forward only, so that nothing is lost if a suspended process resumes and deletes from the source. */
export async function finishRecordedMove(db: Db, lock: Lease): Promise<void> {
  const { batch } = lock.state;
  if (!batch) return;
  const [from, to] = await Promise.all([
    findCollection(db, batch.from),
    findCollection(db, batch.to),
  ]);
  const ids = [...rawFields(batch.ids.value()).values()];
  if (from && to) {
    await repairCopies({ db, lock, from, to, ids });
    await deleteUnchanged(db, from, await readByIds(db, to, ids));
  }
  await lock.raiseVersion({ $unset: { batch: true } });
}
