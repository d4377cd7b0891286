import { expect, test } from '@jest/globals';
import { BSON } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import { readAll } from '../../src/query/run/execute.js';
import { explain } from '../../src/query/run/explain.js';
import { LayoutSource } from '../../src/query/run/layout.js';
import { Query } from '../../src/query/run/query.js';
import { freshDatabase, REPLICA_SET, rotatorAt } from '../support/database.js';

const ADDED_WHEN_SENT = ['lsid', '$db', '$clusterTime', '$readPreference', 'readConcern'];
const day = (n) => new Date(Date.UTC(2023, 0, 1 + n));
const iterate = (cursor) => cursor.stream().toArray();

/** A command as plain JSON, with the data that only the run can know put as `explain` puts it. */
function normal(command) {
  const json = BSON.EJSON.serialize(BSON.deserialize(BSON.serialize(command)));
  for (const name of ADDED_WHEN_SENT) delete json[name];
  if (json.aggregate === 1) json.pipeline[0].$documents.$literal = ['<partial results>'];
  if (json.filter?._id?.$in) json.filter._id.$in = ['<sorted ids>'];
  return JSON.stringify(json);
}

const listed = (...lists) => lists.flatMap((list) => list.map(({ command }) => normal(command)));

/** Fenced daily archives and the live collection, with one document each. */
async function makeSeries(archives) {
  const db = freshDatabase(REPLICA_SET, { monitorCommands: true });
  for (let n = 0; n <= archives; n++) {
    const suffix = n < archives ? `-${day(n).toISOString().slice(0, 10).replaceAll('-', '')}` : '';
    await db
      .collection(`events${suffix}`)
      .insertOne({ n, half: n + 0.5, list: [1, 2], time: day(n) });
  }
  await rotatorAt(db, day(archives).toISOString().slice(0, 10), { period: 'day' }).runOnce();
  /** Every command that `work` sends for documents, as opposed to the layout. */
  async function sentBy(work) {
    const sent = [];
    function record({ command, commandName }) {
      const target = command[commandName];
      if (commandName === 'aggregate' || String(target).startsWith('events'))
        sent.push(normal(command));
    }
    db.client.on('commandStarted', record);
    await work();
    db.client.off('commandStarted', record);
    return sent;
  }
  return { db, events: rotatingCollection(db, 'events'), sentBy };
}

test.each([3, 20])('with %i archives, explain lists the commands that run', async (archives) => {
  const { db, events, sentBy } = await makeSeries(archives);
  const options = { comment: 'mine', collation: { locale: 'en' } };
  const recent = { time: { $gte: day(1) } };
  const group = (value) => [{ $group: { _id: '$list', value } }];
  const expectSame = (sent, commands) => expect(sent.toSorted()).toEqual(commands.toSorted());

  for (const [strategy, cursor] of [
    ['in turn', events.find(recent, { projection: { n: 1 }, ...options })],
    ['in turn', events.aggregate([{ $match: recent }])],
    ['merge by time', events.find(recent, options).sort({ time: -1 })],
    ['sort on the server', events.find().sort({ _id: 1 }).limit(2)],
    ['group each, then combine', events.find().sort({ n: 1 }).limit(2)],
    [
      'sort on the server',
      events
        .find()
        .sort({ n: 1 })
        .project({ list: { $slice: 1 } }),
    ],
    ['group each, then combine', events.aggregate(group({ $avg: '$n' }), options)],
    ['group each, then combine', events.aggregate([{ $match: recent }, { $count: 'n' }])],
    ['group each, then combine', events.aggregate([{ $facet: { all: group({ $sum: '$half' }) } }])],
    ['union on the server', events.aggregate(group({ $push: '$n' }), options)],
  ]) {
    const explanation = await cursor.explain();
    const commands = explanation.commands.filter(({ note }) => !note?.includes('add up'));
    const { toArrayCommands = commands } = explanation;
    expect(explanation.strategy).toBe(strategy);
    expectSame(await sentBy(() => iterate(cursor.clone())), listed(commands));
    expectSame(await sentBy(() => cursor.toArray()), listed(toArrayCommands));
    const isBundled = toArrayCommands.length < archives;
    if (strategy === 'in turn') expect(isBundled).toBe(archives > 16);
  }

  const { commands } = await events.find(recent).explainCount();
  expectSame(await sentBy(() => events.countDocuments(recent)), listed(commands));
  const query = () => new Query(db, new LayoutSource(db, 'events', {}), {});
  for (const [request, length] of [
    [{ kind: 'distinct', key: 'n', filter: recent }, archives + 1],
    [{ kind: 'estimatedCount' }, Math.ceil(archives / 16) + 1],
  ]) {
    const { commands } = await explain(query(), request);
    expect(commands).toHaveLength(length);
    expectSame(await sentBy(() => readAll(query(), request)), listed(commands));
  }

  // Sums that cancel out cannot be added up, and only the server can put a string in order.
  await db
    .collection('events')
    .insertOne({ time: 'yesterday', list: [1, 2], half: -((archives + 1) ** 2) / 2 });
  for (const cursor of [events.aggregate(group({ $sum: '$half' })), events.find().sort('time')]) {
    const { commands, fallback } = await cursor.explain();
    const sent = await sentBy(() => cursor.toArray());
    expect(sent.at(-1)).toEqual(listed(fallback.commands)[0]);
    expect(sent.length).toBeGreaterThan(1);
    expect(listed(commands)).toEqual(expect.arrayContaining(sent.slice(0, -1)));
  }
});

test('a merge with a limit sends only listed finds, and parts of the listed union', async () => {
  const { events, sentBy } = await makeSeries(20);
  function branches({ aggregate, coll = aggregate, pipeline }) {
    const own = JSON.stringify([coll, pipeline.slice(0, 3)]);
    return [own, ...pipeline.flatMap(({ $unionWith }) => ($unionWith ? branches($unionWith) : []))];
  }
  const cursor = events
    .find({ n: { $gte: 0 } })
    .sort({ time: -1 })
    .limit(12);
  const commands = listed((await cursor.explain()).commands).map((text) => JSON.parse(text));
  const sent = (await sentBy(() => cursor.toArray())).map((text) => JSON.parse(text));
  const [whole, parts] = [commands.at(-1), sent.filter(({ aggregate }) => aggregate)];
  expect(commands).toEqual(expect.arrayContaining(sent.filter(({ find }) => find)));
  expect(parts.length).toBeGreaterThan(0);
  for (const part of parts) {
    expect(branches(whole)).toEqual(expect.arrayContaining(branches(part)));
    expect(part.pipeline.slice(-2)).toEqual(whole.pipeline.slice(-2));
  }
});
