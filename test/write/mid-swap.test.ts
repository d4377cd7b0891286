import { describe, expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import {
  allDocuments,
  connect,
  definitionOf,
  failCommands,
  freshDatabase,
  REPLICA_SET,
  rotatorAt,
  TOPOLOGIES,
  until,
  utc,
} from '../support/database.js';
import { range } from '../support/values.js';

const time = utc('2026-10-15');
const DUPLICATE = { code: 11000 };

/** As a process leaves it that dies after a swap's first rename. A plain writer may have come since. */
async function halfSwapped(server, hasWriter) {
  const db = freshDatabase(server);
  const live = db.collection('events');
  await live.createIndex({ key: 1 }, { unique: true, sparse: true });
  await live.insertOne({ key: 'archived', time });
  const rotator = rotatorAt(db, '2026-10-20');
  await rotator.runOnce();
  await live.rename('events-202610');
  if (hasWriter) await live.insertMany(range(2).map(() => ({ time, plain: true })));
  const keys = async () => (await allDocuments(db)).flatMap(({ key }) => key ?? []).sort();
  return { db, rotator, keys, events: rotatingCollection(db, 'events') };
}

const CASES = TOPOLOGIES.flatMap(([name, server]) => [
  [name, 'no live collection', server, false],
  [name, 'a bare one', server, true],
]);

describe.each(CASES)('in mid-swap on %s, with %s', (_name, _state, server, hasWriter) => {
  test('an archived key, and one that a batch repeats, are refused', async () => {
    const { events, keys } = await halfSwapped(server, hasWriter);
    const batch = ['new', 'archived', 'new'].map((key) => ({ key, time }));
    const { writeErrors } = await events.insertMany(batch, { ordered: false }).catch((e) => e);
    expect(writeErrors).toMatchObject([1, 2].map((index) => ({ index, ...DUPLICATE })));
    expect(await keys()).toEqual(['archived', 'new']);
  });

  test('racing upserts make one document, and the next pass completes the collection', async () => {
    const { db, rotator, keys } = await halfSwapped(server, hasWriter);
    const update = { $set: { time }, $inc: { count: 1 } };
    await Promise.all(
      range(8).map(() =>
        rotatingCollection(db, 'events').updateOne({ key: 'new' }, update, { upsert: true }),
      ),
    );
    expect(await keys()).toEqual(['archived', 'new']);
    expect(await db.collection('events').findOne({ key: 'new' })).toMatchObject({ count: 8 });
    await rotator.runOnce();
    expect((await definitionOf(db, 'events')).indexes).toEqual(
      (await definitionOf(db, 'events-202610')).indexes,
    );
  });
});

test('updateMany gives no two documents of a bare collection one key', async () => {
  const { events, keys } = await halfSwapped(REPLICA_SET, true);
  await expect(events.updateMany({ plain: true }, { $set: { key: 'new' } })).rejects.toMatchObject(
    DUPLICATE,
  );
  expect(await keys()).toEqual(['archived', 'new']);
});

test('a transaction starts over once a bare collection has its index', async () => {
  const { db, events, keys } = await halfSwapped(REPLICA_SET, true);
  const batch = () => range(2).map(() => ({ key: 'new', time }));
  const inserting = db.client.withSession((session) =>
    session.withTransaction(() => events.insertMany(batch(), { session })),
  );
  await expect(inserting).rejects.toMatchObject(DUPLICATE);
  expect(await keys()).toEqual(['archived']);
});

test('a writer that may not build the index waits for the pass that does', async () => {
  const { db, rotator, keys } = await halfSwapped(REPLICA_SET, true);
  const appName = 'restricted';
  await failCommands(db, 'alwaysOn', { appName, failCommands: ['createIndexes'], errorCode: 13 });
  const restricted = connect(db.uri, { appName, monitorCommands: true });
  let wasRefused = false;
  restricted.client.on('commandFailed', ({ commandName }) => {
    wasRefused ||= commandName === 'createIndexes';
  });
  const outcome = rotatingCollection(restricted, 'events')
    .insertMany(range(2).map(() => ({ key: 'new', time })))
    .catch((error) => error);
  await until(() => wasRefused);
  expect(await keys()).toEqual(['archived']);
  await rotator.runOnce();
  expect(await outcome).toMatchObject(DUPLICATE);
  expect(await keys()).toEqual(['archived', 'new']);
});
