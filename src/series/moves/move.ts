import type { ClientSession } from 'mongodb';
import { commandSized, insertCommand, readByIds, runWrite } from '../../mongo/bulk.js';
import { MAJORITY, type CollectionRef } from '../../mongo/database.js';
import { hasCode, isRejection } from '../../mongo/errors.js';
import { RawValue } from '../../mongo/raw.js';
import type { Server } from '../../mongo/server.js';
import { startRecordedSession } from '../../mongo/sessions.js';
import { changeLayout } from '../change-layout.js';
import type { AnySeries } from '../series.js';
import { moveRecorded, type MoveBatch, type Moved } from './recorded-move.js';

/** Thrown to undo a transaction whose delete matched other documents than it had copied. */
class AmbiguousIds extends Error {}

async function moveInTransaction(batch: MoveBatch, session: ClientSession): Promise<Moved> {
  const { db, lock, from, to, ids } = batch;
  const count = await session.withTransaction(
    async () => {
      const documents = await readByIds(db, from, ids, { session });
      if (documents.length === 0) return 0;
      for (const group of commandSized(documents, ({ length }) => length)) {
        await runWrite(db, insertCommand(to, group), { session });
      }
      const deletes = [{ q: { _id: { $in: ids } }, limit: 0 }];
      const command = { delete: from.name, collectionUUID: from.uuid, deletes };
      const { n } = await runWrite(db, command, { session });
      if (n !== documents.length) throw new AmbiguousIds();
      await lock.raiseVersion({}, session);
      return n;
    },
    // Waiting for the majority also keeps a refile from outrunning replication.
    { readConcern: { level: 'local' }, readPreference: 'primary', writeConcern: MAJORITY },
  );
  return { count, rejected: [] };
}

async function moveBatch(server: Server, batch: MoveBatch, session: ClientSession): Promise<Moved> {
  if (server.topology !== 'standalone') {
    try {
      return await moveInTransaction(batch, session);
    } catch (error) {
      // One rejected document undoes a whole transaction; the recorded move sorts them out at once.
      const needsSorting = isRejection(error);
      const unfit = hasCode(
        error,
        'OperationNotSupportedInTransaction',
        'IllegalOperation',
        'TransactionTooLargeForCache',
        // A shard with an arbiter cannot take part in a transaction across shards.
        'ReadConcernMajorityNotEnabled',
      );
      if (!(needsSorting || unfit || error instanceof AmbiguousIds)) throw error;
    }
  }
  return moveRecorded(batch);
}

/** Moves documents by id, byte for byte. Nothing in the target is ever overwritten. */
export type Move = (from: CollectionRef, to: CollectionRef, ids: RawValue[]) => Promise<Moved>;

export function withMover(series: AnySeries, work: (move: Move) => Promise<void>): Promise<void> {
  const { db, server } = series;
  return changeLayout(series, 'move', async (lock) => {
    const { session, id } = startRecordedSession(db);
    try {
      await lock.update({ $set: { mover: id } });
      await work(async (from, to, ids) => {
        const all: Moved = { count: 0, rejected: [] };
        for (const group of commandSized(ids, ({ bytes }) => bytes.length)) {
          const moved = await moveBatch(server, { db, lock, from, to, ids: group }, session);
          all.count += moved.count;
          all.rejected.push(...moved.rejected);
          all.unindexable ||= moved.unindexable;
        }
        return all;
      });
      await lock.update({ $unset: { mover: true } });
    } finally {
      await session.endSession();
    }
  });
}
