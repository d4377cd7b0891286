import { Binary, BSON, type ClientSession, type Db, type UUID } from 'mongodb';
import { setTimeout as sleep } from 'node:timers/promises';
import { endAbandonedTransactions } from '../../catalog/abandoned.js';
import { MOVE_NOTICE_MS, withClaim, type Claim } from '../../catalog/claims.js';
import { MAJORITY, type CollectionRef } from '../../catalog/database.js';
import { findCollection } from '../../catalog/members.js';
import {
  commandSized,
  insertCommand,
  rawFields,
  rawId,
  RawValue,
  readByIds,
  runWrite,
} from '../../catalog/raw.js';
import type { AnySeries } from '../../catalog/series.js';
import { hasCode, REJECTIONS } from '../../catalog/server-errors.js';

export interface Moved {
  count: number;
  /** The ids that the target would not take. Their documents are still in the source. */
  rejected: RawValue[];
}

/** Thrown to undo a transaction whose delete matched other documents than it had copied. */
class AmbiguousIds extends Error {}

/** Deletes each document only if it still is what was read. Returns how many were. */
async function deleteUnchanged(db: Db, from: CollectionRef, documents: Buffer[]): Promise<number> {
  let deleted = 0;
  for (const group of commandSized(documents, ({ length }) => length * 2)) {
    const deletes = group.map((bytes) => ({
      q: {
        _id: { $eq: rawId(bytes) },
        $expr: { $eq: ['$$ROOT', { $literal: new RawValue(bytes) }] },
      },
      limit: 0,
    }));
    const command = {
      delete: from.name,
      collectionUUID: from.uuid,
      deletes,
      writeConcern: MAJORITY,
    };
    deleted += (await runWrite(db, command)).n;
  }
  return deleted;
}

async function moveInTransaction(
  db: Db,
  turn: Claim,
  session: ClientSession,
  from: CollectionRef,
  to: CollectionRef,
  ids: RawValue[],
): Promise<Moved> {
  const count = await session.withTransaction(
    async () => {
      const documents = await readByIds(db, from, ids, { session });
      if (documents.length === 0) return 0;
      for (const group of commandSized(documents, ({ length }) => length)) {
        await runWrite(db, insertCommand(to, group), { session });
      }
      const deletes = [{ q: { _id: { $in: ids } }, limit: 0 }];
      const { n } = await runWrite(
        db,
        { delete: from.name, collectionUUID: from.uuid, deletes },
        { session },
      );
      if (n !== documents.length) throw new AmbiguousIds();
      await turn.update({ $inc: { version: 1 } }, session);
      return n;
    },
    // Waiting for the majority also keeps a refile from outrunning replication.
    { readConcern: { level: 'local' }, readPreference: 'primary', writeConcern: MAJORITY },
  );
  return { count, rejected: [] };
}

/** Copies, then deletes. The batch is recorded first, so readers wait and a crash can be mended. */
async function moveRecorded(
  db: Db,
  turn: Claim,
  from: CollectionRef,
  to: CollectionRef,
  ids: RawValue[],
): Promise<Moved> {
  // Leaving out ids that the target has means that whatever it has of the batch is our copy.
  const present = (await readByIds(db, to, ids, { projection: { _id: 1 } })).map(rawId);
  const taken = new Set(present.map(({ key }) => key));
  const free = ids.filter(({ key }) => !taken.has(key));
  const moved: Moved = { count: 0, rejected: ids.filter(({ key }) => taken.has(key)) };
  if (free.length === 0) return moved;

  const batch = { from: from.name, to: to.name, ids: new Binary(BSON.serialize({ ...free })) };
  await turn.update({ $set: { batch }, $inc: { version: 1 } });
  for (const group of commandSized(await readByIds(db, from, free), ({ length }) => length)) {
    const insert = { ...insertCommand(to, group), ordered: false, writeConcern: MAJORITY };
    const { writeErrors } = await runWrite(db, insert, { expected: REJECTIONS });
    const failed = new Set(writeErrors.map(({ index }) => group[index]!));
    const copied = group.filter((document) => !failed.has(document));
    const deleted = await deleteUnchanged(db, from, copied);
    if (deleted < copied.length) {
      // Someone changed these in the source meanwhile, so the copies are the stale ones.
      const stayed = new Set(
        (await readByIds(db, from, copied.map(rawId))).map((bytes) => rawId(bytes).key),
      );
      await deleteUnchanged(
        db,
        to,
        copied.filter((bytes) => stayed.has(rawId(bytes).key)),
      );
    }
    moved.count += deleted;
    moved.rejected.push(...[...failed].map(rawId));
  }
  await turn.update({ $unset: { batch: true }, $inc: { version: 1 } });
  return moved;
}

/** Goes forward only, so that a sleeper who wakes up and deletes from the source loses nothing. */
async function finishRecordedMove(db: Db, turn: Claim): Promise<void> {
  const { batch } = turn.state;
  if (!batch) return;
  const [from, to] = await Promise.all([
    findCollection(db, batch.from),
    findCollection(db, batch.to),
  ]);
  const ids = [...rawFields(batch.ids.value()).values()];
  if (from && to) await deleteUnchanged(db, from, await readByIds(db, to, ids));
  await turn.update({ $unset: { batch: true }, $inc: { version: 1 } });
}

async function moveDocuments(
  { db, server }: AnySeries,
  turn: Claim,
  session: ClientSession,
  from: CollectionRef,
  to: CollectionRef,
  ids: RawValue[],
): Promise<Moved> {
  if (server.topology !== 'standalone') {
    try {
      return await moveInTransaction(db, turn, session, from, to, ids);
    } catch (error) {
      // One rejected document undoes a whole transaction; the recorded move sorts them out at once.
      const needsSorting = hasCode(error, 'DuplicateKey', 'DocumentValidationFailure');
      const unfit = hasCode(
        error,
        'OperationNotSupportedInTransaction',
        'IllegalOperation',
        'TransactionTooLargeForCache',
      );
      if (!(needsSorting || unfit || error instanceof AmbiguousIds)) throw error;
    }
  }
  return moveRecorded(db, turn, from, to, ids);
}

/** Runs `work` while no update across periods does, after clearing up behind any dead mover. */
export function withMoveTurn<T>(series: AnySeries, work: (turn: Claim) => Promise<T>): Promise<T> {
  return withClaim(series, 'move', async (turn) => {
    if (turn.state.mover) {
      await endAbandonedTransactions(series.db, turn.state);
      await turn.update({ $unset: { mover: true } });
    }
    await finishRecordedMove(series.db, turn);
    return work(turn);
  });
}

/** Moves documents by id, byte for byte. Nothing in the target is ever overwritten. */
export type Move = (from: CollectionRef, to: CollectionRef, ids: RawValue[]) => Promise<Moved>;

export function withMover(series: AnySeries, work: (move: Move) => Promise<void>): Promise<void> {
  return withMoveTurn(series, (turn) =>
    series.db.client.withSession({ causalConsistency: false }, async (session) => {
      await Promise.all([
        turn.update({ $set: { mover: session.id!.id as UUID } }),
        sleep(MOVE_NOTICE_MS),
      ]);
      await work((from, to, ids) => moveDocuments(series, turn, session, from, to, ids));
      await turn.update({ $unset: { mover: true } });
    }),
  );
}
