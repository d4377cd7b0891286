// Uses a client from each installed copy of the driver, all in one process.
import { createRotator, rotatingCollection } from 'mongo-rotate';
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdtempSync } from 'node:fs';

async function use(name) {
  const driver = await import(name);
  const { Long, MongoClient, MongoCursorExhaustedError, ObjectId, UUID } = driver;
  const client = new MongoClient(process.env.MONGODB_URI);
  const db = client.db(`drivers_${randomBytes(6).toString('hex')}`);
  const events = rotatingCollection(db, 'events');
  const user = new UUID();
  const documents = ['2020-01-15', '2020-02-15', '2020-03-15'].map((day) => ({
    _id: new ObjectId(),
    time: new Date(day),
    user,
    big: Long.MAX_VALUE,
  }));
  const writer = events.writer();
  for (const document of documents) await writer.write(document);
  await writer.close();

  const settings = {
    indexes: [{ key: { big: 1 }, partialFilterExpression: { user } }],
    retention: { periods: 2 },
    exportTo: { directory: mkdtempSync('exports-') },
  };
  const clock = () => new Date('2020-04-10');
  const rotator = createRotator(db, { collections: { events: settings } }, { clock });
  await rotator.runOnce();
  await rotator.prune({ yes: true });
  assert.equal(await events.countDocuments({ user }), 2);
  await rotator.restore('2020-01');
  await rotator.runOnce();
  assert.deepEqual((await rotator.plan()).series[0].steps, []);

  const cursor = events.find({ user }).sort({ time: 1 });
  assert.deepEqual(await cursor.toArray(), documents);
  await cursor.close();
  await assert.rejects(cursor.next(), MongoCursorExhaustedError);
  const secondary = { readPreference: 'secondaryPreferred' };
  assert.deepEqual(await events.distinct('user', { user }, secondary), [user]);
  const { next } = await events.page({ user }, { limit: 2 });
  assert.deepEqual(await events.page({ user }, { after: next }), { documents: [documents[0]] });
  const { modifiedCount } = await events.updateMany({ user }, { $set: { by: new ObjectId() } });
  assert.equal(modifiedCount, 3);

  const { _id, time } = documents[1];
  await assert.rejects(events.insertOne({ _id, time }), (error) => {
    assert.deepEqual([error.code, error.keyValue], [11000, { _id }]);
    return error instanceof driver.MongoServerError;
  });
  const twice = events.bulkWrite([{ insertOne: { document: { _id, time } } }]);
  await assert.rejects(twice, driver.MongoBulkWriteError);
  await client.withSession((session) =>
    session.withTransaction(async () => {
      const found = await events.findOneAndUpdate(
        { _id },
        { $unset: { by: 1 } },
        { session, returnDocument: 'after' },
      );
      assert.deepEqual(found, documents[1]);
    }),
  );
  const { upsertedId } = await events.updateOne(
    { user: new UUID() },
    { $set: { time: clock() } },
    { upsert: true },
  );
  assert.ok(upsertedId instanceof ObjectId);
  assert.equal((await events.deleteOne({ _id: upsertedId })).deletedCount, 1);
  const index = (await events.indexes()).find(({ key }) => key.big);
  assert.deepEqual(index.partialFilterExpression, { user });
  await client.close();
}

await Promise.all(
  process.argv
    .slice(2)
    .map((name) => use(name).catch((cause) => Promise.reject(new Error(name, { cause })))),
);
