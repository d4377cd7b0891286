import { expect, test } from '@jest/globals';
import { Binary, Double } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import { failCommands, freshDatabase, REPLICA_SET, until } from '../support/database.js';

function watched(options) {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  const inserts = [];
  db.client.on('commandStarted', ({ command }) => command.insert && inserts.push(command));
  return { db, inserts, writer: rotatingCollection(db, 'events').writer(options) };
}

test.each([0, 1, 'majority'])('it batches by size with w: %s, and close flushes', async (w) => {
  const { db, inserts, writer } = watched({ batchSize: 4, delayMs: 60_000, writeConcern: { w } });
  const reused = { n: 0 };
  for (; reused.n < 10; reused.n++) await writer.write(reused);
  await writer.close();
  expect(inserts.map(({ documents, writeConcern }) => [documents.length, writeConcern.w])).toEqual([
    [4, w],
    [4, w],
    [2, w],
  ]);
  await until(async () => (await db.collection('events').distinct('n')).length === 10);
  await expect(writer.write({})).rejects.toThrow('closed');
});

test('each document is stored as it was when written, however deep the caller changes it', async () => {
  const { db, writer } = watched({ delayMs: 60_000 });
  class Point {
    n = 0;
  }
  const reused = {
    nested: { n: 0 },
    list: [{ n: 0 }],
    point: new Point(),
    date: new Date(0),
    bytes: Buffer.of(0),
    binary: new Binary(Buffer.of(0)),
    double: new Double(0),
    map: new Map([['n', 0]]),
    custom: { toBSON: () => reused.nested },
  };
  for (const n of [1, 2, 3]) {
    reused.nested.n = reused.list[0].n = reused.point.n = reused.double.value = n;
    reused.bytes[0] = reused.binary.buffer[0] = n;
    reused.date.setTime(n);
    reused.map.set('n', n);
    await writer.write(reused);
  }
  await writer.close();
  expect(
    await db
      .collection('events')
      .find({}, { projection: { _id: 0 }, promoteBuffers: true })
      .map(JSON.stringify)
      .toArray(),
  ).toEqual(
    [1, 2, 3].map((n) =>
      JSON.stringify({
        nested: { n },
        list: [{ n }],
        point: { n },
        date: new Date(n),
        bytes: Buffer.of(n),
        binary: Buffer.of(n),
        double: n,
        map: { n },
        custom: { n },
      }),
    ),
  );
});

test("it honours the client's BSON options and pkFactory, also for a Map", async () => {
  let id = 0;
  const db = freshDatabase(REPLICA_SET, {
    ignoreUndefined: true,
    pkFactory: { createPk: () => ++id },
  });
  const writer = rotatingCollection(db, 'events').writer();
  await writer.write({ nested: { absent: undefined } });
  await writer.write(new Map([['n', 1]]));
  await writer.close();
  expect(await db.collection('events').find().toArray()).toEqual([
    { _id: 1, nested: {} },
    { _id: 2, n: 1 },
  ]);
});

test('it sends a batch that does not fill', async () => {
  const { db, writer } = watched({ delayMs: 5 });
  await writer.write({ n: 1 });
  expect(await until(() => db.collection('events').findOne())).toMatchObject({ n: 1 });
  await writer.close();
});

test('it holds the caller up while the server is slow', async () => {
  const { db, inserts, writer } = watched({ batchSize: 10 });
  await failCommands(db, 'alwaysOn', {
    failCommands: ['insert'],
    blockConnection: true,
    blockTimeMS: 20,
  });
  for (let n = 1; n <= 100; n++) {
    await writer.write({});
    expect(n - inserts.length * 10).toBeLessThanOrEqual(20);
  }
  await writer.close();
});

test('a failure is thrown by the next call, with the documents, and the others are written', async () => {
  const told = [];
  const { db, writer } = watched({ delayMs: 1, onError: (error) => told.push(error) });
  await Promise.all(
    [{ _id: 1 }, { _id: 1, again: true }, { _id: 2 }].map((document) => writer.write(document)),
  );
  await until(() => told.length > 0);
  await expect(writer.close()).rejects.toMatchObject({
    code: 'PARTIAL_WRITE',
    documents: [{ again: true }],
  });
  expect(await db.collection('events').countDocuments()).toBe(2);
});
