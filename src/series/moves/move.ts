import type { ClientSession, MongoServerError } from 'mongodb';
import { commandSized, insertCommand, readByIds, runWrite } from '../../mongo/bulk.js';
import { requireCollection } from '../../mongo/collections.js';
import { MAJORITY, type CollectionRef } from '../../mongo/database.js';
import { BROKEN_RULES, hasCode, isRejection } from '../../mongo/errors.js';
import { rawId, type RawValue } from '../../mongo/raw.js';
import type { Server } from '../../mongo/server.js';
import { startRecordedSession } from '../../mongo/sessions.js';
import { changeLayout } from '../change-layout.js';
import { enforcesValidator } from '../fence.js';
import type { AnySeries } from '../series.js';
import type { MoveNotice } from './notice.js';
import { moveRecorded, type MoveBatch, type Moved } from './recorded-move.js';

const NO_TRANSACTION = [
  'OperationNotSupportedInTransaction',
  'IllegalOperation',
  'TransactionTooLargeForCache',
  // A shard with an arbiter cannot take part in a transaction across shards.
  'ReadConcernMajorityNotEnabled',
] as const;

/** Thrown to undo a transaction whose delete matched other documents than it had copied. */
class AmbiguousIds extends Error {}

/** What the transactions under one lock share. */
interface Transactions {
  session: ClientSession;
  /** One has had to start over. */
  isContended?: boolean;
}

/**
 * Any write to the state, as by a writer that waits for the lock, undoes a transaction that has yet
 * to raise the version. Raising it first makes such writes wait instead, so that is done once they show.
 */
async function moveInTransaction(batch: MoveBatch, shared: Transactions): Promise<Moved> {
  const { db, lock, from, to, ids } = batch;
  const { session } = shared;
  let tries = 0;
  const count = await session.withTransaction(
    async () => {
      shared.isContended ||= tries++ > 0;
      if (shared.isContended) await lock.raiseVersion({}, session);
      const documents = await readByIds(db, from, ids, { session });
      if (documents.length === 0) return 0;
      for (const group of commandSized(documents, ({ length }) => length)) {
        await runWrite(db, insertCommand(to, group), { session });
      }
      const deletes = [{ q: { _id: { $in: ids } }, limit: 0 }];
      const command = { delete: from.name, collectionUUID: from.uuid, deletes };
      const { n } = await runWrite(db, command, { session });
      if (n !== documents.length) throw new AmbiguousIds();
      if (!shared.isContended) await lock.raiseVersion({}, session);
      return n;
    },
    // Waiting for the majority also keeps a refile from outrunning replication.
    { readConcern: { level: 'local' }, readPreference: 'primary', writeConcern: MAJORITY },
  );
  return { count, rejected: [] };
}

/** The ids that the target is sure to refuse: it has them already, or its validator fails them. */
async function refusedIds({ db, from, to, ids }: MoveBatch): Promise<RawValue[]> {
  const projection = { _id: 1 };
  const { options } = await requireCollection(db, to.name);
  const filter = options.validator && enforcesValidator(options) && { $nor: [options.validator] };
  const found = await Promise.all([
    readByIds(db, to, ids, { projection }),
    filter ? readByIds(db, from, ids, { projection, filter }) : [],
  ]);
  const keys = new Set(found.flat().map((document) => rawId(document).key));
  return ids.filter(({ key }) => keys.has(key));
}

function total(parts: Moved[]): Moved {
  return {
    count: parts.reduce((sum, { count }) => sum + count, 0),
    rejected: parts.flatMap(({ rejected }) => rejected),
    unindexable: parts.some(({ unindexable }) => unindexable),
  };
}

/** Moves batches by transaction wherever one can do it, as no write then need mind the move. */
class Mover {
  constructor(
    private readonly server: Server,
    private readonly transactions: Transactions,
    private readonly notice: MoveNotice,
  ) {}

  async move(batch: MoveBatch, isSifted = false): Promise<Moved> {
    const { ids } = batch;
    if (ids.length === 0) return total([]);
    if (this.server.topology === 'standalone') return this.#recorded(batch);
    try {
      return await moveInTransaction(batch, this.transactions);
    } catch (error) {
      if (isRejection(error)) return this.#sortOut(batch, error as MongoServerError, isSifted);
      if (hasCode(error, 'TransactionTooLargeForCache') && ids.length > 1)
        return this.#inHalves(batch, ids);
      if (!hasCode(error, ...NO_TRANSACTION) && !(error instanceof AmbiguousIds)) throw error;
      return this.#recorded(batch);
    }
  }

  /** One rejected document undoes a whole transaction, so smaller ones must find them. */
  async #sortOut(batch: MoveBatch, error: MongoServerError, isSifted: boolean): Promise<Moved> {
    const { ids } = batch;
    if (ids.length === 1)
      return { count: 0, rejected: ids, unindexable: !BROKEN_RULES.includes(Number(error.code)) };
    const rejected = new Set(isSifted ? [] : await refusedIds(batch));
    const others = ids.filter((id) => !rejected.has(id));
    const moved = await (rejected.size > 0
      ? this.move({ ...batch, ids: others }, true)
      : this.#inHalves(batch, others));
    return total([{ count: 0, rejected: [...rejected] }, moved]);
  }

  async #inHalves(batch: MoveBatch, ids: RawValue[]): Promise<Moved> {
    const half = ids.length >> 1;
    const first = await this.move({ ...batch, ids: ids.slice(0, half) }, true);
    return total([first, await this.move({ ...batch, ids: ids.slice(half) }, true)]);
  }

  async #recorded(batch: MoveBatch): Promise<Moved> {
    await this.notice.give();
    return moveRecorded(batch);
  }
}

/** Moves documents by id, byte for byte. Nothing in the target is ever overwritten. */
export type Move = (from: CollectionRef, to: CollectionRef, ids: RawValue[]) => Promise<Moved>;

export function withMover(
  series: AnySeries,
  notice: MoveNotice,
  work: (move: Move) => Promise<void>,
): Promise<void> {
  const { db, server } = series;
  return changeLayout(series, 'move', async (lock) => {
    const { session, id } = startRecordedSession(db);
    const mover = new Mover(server, { session }, notice);
    try {
      await lock.update({ $set: { mover: id } });
      await work(async (from, to, ids) => {
        const parts: Moved[] = [];
        for (const group of commandSized(ids, ({ bytes }) => bytes.length))
          parts.push(await mover.move({ db, lock, from, to, ids: group }));
        return total(parts);
      });
      await lock.update({ $unset: { mover: true } });
    } finally {
      await session.endSession();
    }
  });
}
