import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../src/index.js';
import { failCommands, freshDatabase, REPLICA_SET, until } from './support/database.js';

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
