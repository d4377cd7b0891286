import { describe, expect, test } from '@jest/globals';
import * as own from 'mongodb';
import * as second from 'mongodb-6';
import { createRotator, keepLastCollection, rotatingCollection } from '../../src/index.js';
import { serialize } from '../../src/mongo/bson.js';
import { driverOf } from '../../src/mongo/driver.js';
import { decodeExact } from '../../src/mongo/exact.js';
import { translate } from '../../src/mongo/translate.js';
import {
  actions,
  afterTest,
  failCommands,
  freshDatabase,
  rotatorAt,
  utc,
} from '../support/database.js';
import { everyType } from '../support/every-type.js';

function secondDatabase(uri = freshDatabase().uri) {
  const client = new second.MongoClient(uri);
  afterTest(() => client.close());
  return client.db();
}

describe('a second copy of the driver', () => {
  test('every type reaches it, and comes back, as the same bytes', () => {
    const bytes = everyType(1, new Date(0));
    const theirs = translate(decodeExact(bytes), driverOf(secondDatabase()));
    expect(Buffer.from(second.BSON.serialize(theirs))).toEqual(bytes);
    expect(Buffer.from(serialize(theirs))).toEqual(bytes);
  });

  test('takes turns with ours at one series, and at its page tokens', async () => {
    const db = freshDatabase();
    const sides = [
      [db, own],
      [secondDatabase(db.uri), second],
    ];
    const user = new own.UUID().toHexString();
    const settings = ({ UUID }) => ({
      timeField: '_id',
      view: 'all',
      indexes: [{ key: { n: 1 }, partialFilterExpression: { user: new UUID(user) } }],
    });
    for (const n of [1, 2, 3, 4]) {
      const [[db, driver], [otherDb, other]] = n % 2 ? sides : sides.toReversed();
      const _id = driver.ObjectId.createFromTime(utc(`2026-0${n}-15`) / 1000);
      await rotatingCollection(db, 'events').insertOne({ _id, n, user: new driver.UUID(user) });
      const now = `2026-0${n + 1}-02`;
      expect(actions(await rotatorAt(db, now, settings(driver)).runOnce())).toContain('rotate');
      expect(actions(await rotatorAt(otherDb, now, settings(other)).plan())).toEqual([]);
    }

    let after;
    for (const n of [4, 3, 2, 1]) {
      const [db, { ObjectId, UUID }] = sides[n % 2];
      const filter = { user: new UUID(user) };
      const page = await rotatingCollection(db, 'events').page(filter, { limit: 1, after });
      expect(page.documents).toEqual([{ _id: expect.any(ObjectId), n, user: expect.any(UUID) }]);
      after = page.next;
    }
  });

  test('an explanation holds its values, and errors are of its classes', async () => {
    const db = secondDatabase();
    const events = rotatingCollection(db, 'events');
    await events.insertOne({ time: new Date() });
    const { commands } = await events.find().explain();
    expect(commands[0].command.collectionUUID).toBeInstanceOf(second.UUID);

    const cursor = events.find();
    await cursor.next();
    expect(() => cursor.limit(1)).toThrow(second.MongoCursorInUseError);
    await cursor.close();
    await expect(cursor.next()).rejects.toBeInstanceOf(second.MongoCursorExhaustedError);
    await expect(events.updateMany({}, { $set: { _id: 1 } })).rejects.toBeInstanceOf(
      second.MongoServerError,
    );
    const block = { failCommands: ['find'], blockConnection: true, blockTimeMS: 200 };
    await failCommands(db, { times: 1 }, block);
    await expect(events.findOne({}, { maxTimeMS: 20 })).rejects.toBeInstanceOf(
      second.MongoServerError,
    );
  });

  test('keeps the last few by one of its values', async () => {
    const db = secondDatabase();
    const user = new second.UUID();
    await db.collection('c').insertMany([1, 2, 3].map((n) => ({ user, time: new Date(n) })));
    const policy = { policy: 'keepLast', by: 'user', keep: 2 };
    await createRotator(db, { collections: { c: policy } }).prune({ yes: true });
    expect(await db.collection('c').countDocuments()).toBe(2);
    expect(await keepLastCollection(db, 'c').latest(user)).toHaveLength(2);
  });
});

test.each([
  ['rotatingCollection', (db) => rotatingCollection(db, 'events')],
  ['keepLastCollection', (db) => keepLastCollection(db, 'events')],
  ['createRotator', (db) => createRotator(db, { collections: { events: {} } })],
])('%s says what to pass in place of anything but a Db', (_name, call) => {
  const db = freshDatabase();
  expect(() => call(undefined)).toThrow(/is undefined.*once it has connected/);
  expect(() => call(db.client)).toThrow('a MongoClient. Pass client.db()');
  expect(() => call(db.collection('events'))).toThrow('a collection. Pass client.db()');
  expect(() => call(Promise.resolve(db))).toThrow('a promise');
  expect(() => call('mongodb://user:secret@127.0.0.1')).toThrow(/^(?!.*secret).*a string/);
  const lookalike = { databaseName: 'logs', command() {} };
  expect(() => call(lookalike)).toThrow('older than 6.20');
  expect(() => call({ ...lookalike, client: db.client })).toThrow('inside a bundle');
});
