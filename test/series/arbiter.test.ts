import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { MongoClient } from 'mongodb';
import { counts, freshDatabase, insertTimes, rotatorAt, utc } from '../support/database.js';
import { startServer } from '../support/processes.js';

let cluster;
let shard;
beforeAll(async () => {
  [cluster, shard] = await Promise.all([
    startServer('sharded', { shards: 1 }),
    startServer('replset', { arbiters: 1, args: ['--shardsvr'] }),
  ]);
  const client = new MongoClient(cluster.uri);
  const admin = client.db('admin');
  // A cluster takes a shard with an arbiter only once it has a default write concern.
  await admin.command({ setDefaultRWConcern: 1, defaultWriteConcern: { w: 1 } });
  const { replicaSet, hosts } = new MongoClient(shard.uri).options;
  await admin.command({ addShard: `${replicaSet}/${hosts[0]}` });
  await client.close();
});
afterAll(() => Promise.all([cluster.stop(), shard.stop()]));

test('a refile works where a shard has an arbiter, and keeps a document whose shard key is an array', async () => {
  const db = freshDatabase(cluster.uri);
  const time = utc('2026-03-15');
  await insertTimes(db, 'events', '2026-10-10');
  await db.collection('events').createIndex({ host: 'hashed' });
  await db
    .admin()
    .command({ shardCollection: `${db.databaseName}.events`, key: { host: 'hashed' } });
  const hosts = Array.from({ length: 50 }, (_, host) => ({ time, host }));
  await db.collection('events-202604').insertMany([...hosts, { time }]);
  await rotatorAt(db, '2026-10-10').refile();
  expect(await counts(db)).toEqual({ events: 1, 'events-202603': 51, 'events-202604': 0 });

  await db.collection('events-202605').insertMany([
    { time, host: [1, 2] },
    { time, host: 1 },
  ]);
  await rotatorAt(db, '2026-10-10').refile();
  expect(await counts(db)).toMatchObject({ 'events-202603': 52, 'events-202605': 0 });
  expect(await db.collection('events-unfiled').distinct('host')).toEqual([1, 2]);
}, 60_000);
