import { describe, expect, test } from '@jest/globals';
import { ObjectId } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import { freshDatabase, REPLICA_SET, rotatorAt, TOPOLOGIES, utc } from '../support/database.js';
import { range } from '../support/values.js';

const DAY = 86_400_000;
const day = (n) => new Date(utc('2026-03-01').getTime() + n * DAY);
const idAt = (time) => new ObjectId(ObjectId.generate(time / 1000));
const nameOf = (n) => `events-${day(n).toISOString().slice(0, 10).replaceAll('-', '')}`;

/** Daily archives and the live collection, with one document each. */
async function makeSeries(server, archives) {
  const db = freshDatabase(server, { monitorCommands: true });
  const documents = range(archives + 1).map((n) => ({
    _id: idAt(day(n)),
    time: day(n),
    key: `k${n}`,
    host: n > 0 ? 'a' : 'b',
  }));
  for (const [n, document] of documents.entries())
    await db.collection(n < archives ? nameOf(n) : 'events').insertOne(document);
  await db
    .collection('events')
    .createIndexes([{ key: { key: 1 }, unique: true }, { key: { host: 1, time: 1 } }]);
  await rotatorAt(db, day(archives).toISOString().slice(0, 10), { period: 'day' }).runOnce();
  const events = rotatingCollection(db, 'events');
  await events.findOne({ key: 'warm' });
  /** The names of the commands that `work` sends, but for reads of the state. */
  async function sentBy(work) {
    const sent = [];
    const record = ({ command, commandName }) =>
      command.find === 'mongo_rotate.state' || sent.push(commandName);
    db.client.on('commandStarted', record);
    await work();
    db.client.off('commandStarted', record);
    return sent;
  }
  return { db, events, documents, sentBy };
}

describe.each(TOPOLOGIES)('on %s', (_name, server) => {
  test('a hit by key is one command, and a miss lists the collections once', async () => {
    const { events, documents, sentBy } = await makeSeries(server, 3);
    for (const document of documents) {
      const finding = (filter) => async () =>
        expect(await events.findOne(filter)).toEqual(document);
      expect(await sentBy(finding({ _id: document._id }))).toEqual(['find']);
      expect(await sentBy(finding({ key: document.key }))).toEqual(['aggregate']);
    }
    const missing = async () => expect(await events.findOne({ key: 'none' })).toBeNull();
    expect(await sentBy(missing)).toEqual(['aggregate', 'listCollections']);
  });

  test('a miss notices a collection that has been added or renamed by other means', async () => {
    const { db, events, documents } = await makeSeries(server, 3);
    const reads = [
      ({ _id }) => events.findOne({ _id }),
      ({ key }) => events.findOne({ key }),
      async ({ _id }) => (await events.find({ _id: { $in: [_id] } }).toArray())[0],
    ];
    for (const [n, read] of reads.entries()) {
      const added = { _id: idAt(day(1)), time: day(-1 - n), key: `added${n}` };
      await db.collection(nameOf(-1 - n)).insertOne(added);
      expect(await read(added)).toEqual(added);
      await db.collection(nameOf(n)).rename(`${nameOf(n)}-p2`);
      expect(await read(documents[n])).toEqual(documents[n]);
    }
  });
});

test('a count by an indexed field takes a few unions, and any other a command a collection', async () => {
  const { events, sentBy } = await makeSeries(REPLICA_SET, 11);
  async function commandsFor(filter, count) {
    const sent = await sentBy(async () => expect(await events.countDocuments(filter)).toBe(count));
    return sent.filter((name) => name === 'aggregate').length;
  }
  expect(await commandsFor({ host: 'a' }, 11)).toBe(5);
  expect(await commandsFor({ unindexed: null }, 12)).toBe(12);
});

test('a replacement that keeps its period is sent with no preview', async () => {
  const { db, documents, sentBy } = await makeSeries(REPLICA_SET, 3);
  await db.collection('events').dropIndex('key_1');
  const events = rotatingCollection(db, 'events');
  const replace = (host) => events.replaceOne({ _id: documents[1]._id }, { time: day(1.5), host });
  await replace('warm');
  expect(await sentBy(() => replace('c'))).toEqual(['update', 'delete']);
  expect(await db.collection(nameOf(1)).findOne()).toMatchObject({ time: day(1.5), host: 'c' });
});

test('among many archives every key is found, and of several matches the oldest', async () => {
  const { events, documents } = await makeSeries(REPLICA_SET, 18);
  for (const document of documents)
    expect(await events.findOne({ key: document.key })).toEqual(document);
  expect(await events.findOne({ host: 'a' })).toEqual(documents[1]);
  const ids = documents.map(({ _id }) => _id);
  expect(await events.find({ _id: { $in: ids } }).toArray()).toEqual(documents);
});

test('queries at once share their checks', async () => {
  const { events, documents, sentBy } = await makeSeries(REPLICA_SET, 3);
  const count = async () =>
    expect(await events.countDocuments({ time: documents[3].time })).toBe(1);
  const sent = await sentBy(() => Promise.all(range(40).map(count)));
  expect(sent.filter((name) => name === 'listCollections')).toHaveLength(1);
});
