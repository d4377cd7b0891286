import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import { connect, names, rotatorAt, utc } from '../support/database.js';
import { startServer } from '../support/processes.js';
import { startSecured } from '../support/users.js';

let server;
const admin = (command) => server.db.admin().command(command);
const asDaemon = () => connect(server.uriOf('shardingDaemon'));

beforeAll(async () => {
  server = await startSecured(startServer, 'sharded', { shards: 2 });
});
afterEach(() => server.db.dropDatabase());
afterAll(() => server.stop());

async function shardEvents(key) {
  await server.db.collection('events').createIndexes([{ key: { time: 1 } }, { key: { host: 1 } }]);
  await admin({ shardCollection: 'logs.events', key });
}

test('indexes and $merge work on sharded periods, with readWrite alone', async () => {
  const { db } = server;
  await shardEvents({ n: 1 });
  const documents = (month) =>
    Array.from({ length: 20 }, (_, n) => ({ n, month, time: utc(`2026-${month}-15`) }));
  await db.collection('events').insertMany(documents('10'));
  await rotatorAt(asDaemon(), '2026-11-01').runOnce();
  await db.collection('events').insertMany(documents('11'));
  const writer = connect(server.uriOf('writer'), { monitorCommands: true });
  const events = rotatingCollection(writer, 'events');
  const indexNames = async (collection) => Object.keys(await collection.indexInformation()).sort();
  async function expectIndexes(...wanted) {
    for (const collection of [events, db.collection('events'), db.collection('events-202610')])
      expect(await indexNames(collection)).toEqual(wanted);
  }

  await expect(events.createIndex({ n: 1, host: 1 }, { unique: true })).rejects.toMatchObject({
    code: 11000,
  });
  await expect(events.createIndex({ month: 1, n: 1 }, { unique: true })).rejects.toThrow(
    /shard key/,
  );
  await expect(events.createIndex({ host: 1 }, { name: 'other' })).rejects.toMatchObject({
    code: 85,
  });
  await events.createIndex({ n: 1, month: 1 }, { unique: true });
  await events.dropIndex('host_1');
  await expectIndexes('_id_', 'n_1', 'n_1_month_1', 'time_1');
  const listed = [];
  writer.client.on('commandStarted', ({ command }) => listed.push(command.listIndexes));
  await events.createIndex({ time: 1 });
  expect(listed).not.toContain('events-202610');
  expect(await events.dropIndexes()).toBe(true);
  await expectIndexes('_id_', 'n_1');

  await admin({ shardCollection: 'logs.sums', key: { _id: 'hashed' } });
  await events
    .aggregate([{ $group: { _id: '$n', count: { $sum: 1 } } }, { $merge: 'sums' }])
    .toArray();
  expect(await db.collection('sums').countDocuments({ count: 2 })).toBe(20);
  await events.aggregate().out('copy').toArray();
  expect(await db.collection('copy').countDocuments()).toBe(40);
  expect(await names(db)).toEqual(['copy', 'events', 'events-202610', 'sums']);
});
