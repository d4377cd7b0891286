import { createRotator } from 'mongo-rotate';
import { setTimeout as sleep } from 'node:timers/promises';
import { INDEXES, TEN_YEARS } from './dataset.js';
import { command, execute, median, OURS, race, timed } from './measure.js';

/** Expires the oldest period, each time from a fresh indexed copy of it. */
export async function* expiry({ db: source, members, period, each, uriOf }) {
  const db = source.client.db('expiry');
  const [oldest] = members;
  const oplog = {};
  const oplogBytes = async () =>
    (
      await db.client
        .db('local')
        .collection('oplog.rs')
        .aggregate([{ $collStats: { storageStats: {} } }])
        .next()
    ).storageStats.size;

  const expiring = (label, name, indexes, expire) => async () => {
    await source
      .collection(oldest.name)
      .aggregate([{ $out: { db: db.databaseName, coll: name } }])
      .toArray();
    await db.collection(name).createIndexes(indexes);
    await db.admin().command({ fsync: 1 });
    const before = await oplogBytes();
    const { ms } = await expire(db.collection(name));
    (oplog[label] ??= []).push(((await oplogBytes()) - before) / 1024);
    const answer = await db.collection(name).countDocuments();
    await db.dropCollection(name);
    return { ms, answer };
  };

  /** From its first deletion to its last: the wait for the monitor's turn is not counted. */
  async function byTtl(collection) {
    const untilFewerThan = async (count) => {
      while ((await collection.estimatedDocumentCount()) >= count) await sleep(10);
    };
    await db.command({
      collMod: collection.collectionName,
      index: { name: 'time_1', expireAfterSeconds: 0 },
    });
    await untilFewerThan(each);
    return timed(() => untilFewerThan(1));
  }

  const rotator = createRotator(db, {
    collections: { events: { period, retention: { periods: 1 } } },
  });
  await rotator.runOnce();
  const figures = await race(
    {
      [OURS]: expiring(OURS, oldest.name, INDEXES, () => timed(() => rotator.prune())),
      command: expiring('command', oldest.name, INDEXES, () =>
        timed(() => command('prune', '--retain', '1', '--uri', uriOf(db))),
      ),
      bare: expiring('bare', 'dropped', INDEXES, () =>
        timed(() => execute(process.execPath, ['bench/child.js', 'drop', uriOf(db), 'dropped'])),
      ),
      TTL: expiring(
        'TTL',
        'one',
        [{ ...INDEXES[0], expireAfterSeconds: TEN_YEARS }, ...INDEXES.slice(1)],
        byTtl,
      ),
    },
    { rounds: each > 100_000 ? 1 : 3 },
  );
  const work = `Expire ${each.toLocaleString('en-US')}`;
  yield {
    work: `${work}, library`,
    unit: 'ms',
    figures: { [OURS]: figures[OURS], TTL: figures.TTL },
    target: { atLeast: 100 },
  };
  yield {
    work: `${work}, command`,
    unit: 'ms',
    figures: { [OURS]: figures.command, 'bare driver script': figures.bare },
  };
  yield {
    work: `${work}, oplog`,
    unit: 'KB',
    figures: { [OURS]: median(oplog[OURS]), TTL: median(oplog.TTL) },
    target: { atLeast: 1000 },
  };
  await db.dropDatabase();
}
