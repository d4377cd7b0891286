import { expect, test } from '@jest/globals';
import { listCollections } from '../../src/mongo/collections.js';
import { readByIds } from '../../src/mongo/bulk.js';
import { connect, failCommands, freshDatabase } from '../support/database.js';

test.each([
  ['listCollections', (db) => listCollections(db, {})],
  ['find', (db, collection) => readByIds(db, collection, [])],
])('a failover error in a raw %s leaves the client usable', async (command, read) => {
  const db = freshDatabase();
  await db.collection('events').insertOne({});
  const [{ name, info }] = await db.listCollections().toArray();
  const own = connect(db.uri, { appName: 'raw', retryReads: false });
  await failCommands(
    db,
    { times: 1 },
    { appName: 'raw', failCommands: [command], errorCode: 10107 },
  );
  const error = await read(own, { name, uuid: info.uuid }).catch((cause) => cause);
  expect(error.topologyVersion).toHaveProperty('processId');
  expect(await own.collection('events').countDocuments()).toBe(1);
});
