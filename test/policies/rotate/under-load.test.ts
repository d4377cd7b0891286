import { expect, test } from '@jest/globals';
import { createRotator } from '../../../src/index.js';
import {
  allDocuments,
  definitionOf,
  freshDatabase,
  names,
  REPLICA_SET,
  TOPOLOGIES,
  until,
} from '../../support/database.js';
import { startScript } from '../../support/processes.js';
import { repetitions } from '../../support/repetitions.js';

async function busyDatabase(server = undefined) {
  const db = freshDatabase(server);
  const events = await db.createCollection('events', { validator: { n: { $type: 'number' } } });
  await events.createIndexes([
    { key: { time: 1 } },
    { key: { n: 1 }, unique: true },
    { key: { host: 1, time: 1 } },
  ]);
  await createRotator(db, { collections: { events: {} } }).rotate({ yes: true });
  const writers = await startScript('writers', { uri: db.uri });
  await until(() => events.findOne());
  return { db, writers, definition: await definitionOf(db, 'events') };
}

async function expectNothingLost(db, { acknowledged, errors }) {
  const ascending = (a, b) => a - b;
  expect(errors).toEqual([]);
  expect((await allDocuments(db)).map(({ n }) => n).sort(ascending)).toEqual(
    acknowledged.sort(ascending),
  );
  expect((await names(db)).filter((name) => !name.startsWith('events'))).toEqual([]);
}

test.each(TOPOLOGIES)(
  'rotations under 64 writers on %s lose nothing',
  async (name, server) => {
    const { db, writers, definition } = await busyDatabase(server);
    const rotator = createRotator(db, { collections: { events: {} } });
    const count = repetitions(server === REPLICA_SET ? 30 : 12, 100);
    let mended = 0;
    for (let rotations = 0; rotations < count;) {
      const { steps } = (await rotator.rotate({ force: true })).series[0];
      rotations += steps.filter(({ action }) => action === 'rotate').length;
      mended += steps.filter(({ action }) => action === 'mend').length;
      expect(await definitionOf(db, 'events')).toEqual(definition);
    }
    const result = await writers.stop();
    await expectNothingLost(db, result);
    // Without the gate, about a quarter of them would.
    if (server === REPLICA_SET) expect(mended).toBeLessThan(3);
    process.stderr.write(
      `On ${name}, at ${Math.round(result.rate)} inserts a second, ${mended} of ${count} rotations needed mending.\n`,
    );
  },
  300_000,
);

test('a process killed with the gate held neither stops the writers nor the next run', async () => {
  const { db, writers, definition } = await busyDatabase();
  const victim = await startScript('maintainer', {
    uri: db.uri,
    method: 'rotate',
    options: { force: true },
    dieAtSecondRename: true,
  });
  await victim.exited;
  const openTransactions = () =>
    db.client
      .db('admin')
      .aggregate([{ $currentOp: { idleSessions: true } }, { $match: { type: 'idleSession' } }])
      .toArray();

  // An insert gets through while the dead process's transaction is still open.
  await db.collection('events').insertOne({ n: -1, time: new Date() });
  expect(await openTransactions()).toHaveLength(1);

  await createRotator(db, { collections: { events: {} } }).rotate({ force: true });
  expect(await openTransactions()).toEqual([]);
  expect(await definitionOf(db, 'events')).toEqual(definition);
  const result = await writers.stop();
  await expectNothingLost(db, { ...result, acknowledged: [-1, ...result.acknowledged] });
  process.stderr.write(
    `With the gate abandoned, the slowest insert took ${Math.round(result.longestMs)} ms.\n`,
  );
});
