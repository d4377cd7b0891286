import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import {
  actions,
  failCommands,
  freshDatabase,
  keep,
  rotatorAt,
  scratchFolder,
} from '../support/database.js';
import { startServer } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';
import { numbers, range } from '../support/values.js';

/* The limits that Atlas documents for its Free and Flex clusters, on a server of our own. */
const MOST_STAGES = 50;
const REFUSED = ['killSessions', 'dbHash', 'validate', 'replSetGetStatus', 'hostInfo'];
const ATLAS_ERROR = 8000;

let server;
beforeAll(async () => {
  const args = ['--setParameter', `internalPipelineLengthLimit=${MOST_STAGES}`];
  server = await startServer('replset', { args });
}, 120_000);
afterAll(() => server?.stop());

const day = (n) => new Date(Date.UTC(2023, 0, 1 + n));
const dayText = (n) => day(n).toISOString().slice(0, 10);

/** The server checks only the pipelines that it gets to run. */
function longestPipeline(value) {
  if (value?.constructor !== Object && !Array.isArray(value)) return 0;
  return Math.max(value.pipeline?.length ?? 0, ...Object.values(value).map(longestPipeline));
}

test.each(repetitions([60], [60, 400]))(
  '%i archives are maintained and read within the limits',
  async (count) => {
    const db = freshDatabase(server.uri, { monitorCommands: true });
    for (const n of range(count)) {
      await db
        .collection(`events-${dayText(n).replaceAll('-', '')}`)
        .insertOne({ n, time: day(n) }, { writeConcern: { w: 1 } });
    }
    // The fail point refuses $currentOp, which the swap tries; dataSize has a test below. The other commands must not be sent.
    await failCommands(db, 'alwaysOn', {
      failCommands: ['aggregate'],
      namespace: 'admin.$cmd.aggregate',
      errorCode: ATLAS_ERROR,
    });
    await expect(
      db.client
        .db('admin')
        .aggregate([{ $currentOp: {} }])
        .next(),
    ).rejects.toMatchObject({ code: ATLAS_ERROR });
    const beyondLimits = [];
    db.client.on('commandStarted', ({ commandName, command }) => {
      if (REFUSED.includes(commandName) || longestPipeline(command) > MOST_STAGES)
        beyondLimits.push(commandName);
    });

    const series = {
      period: 'day',
      appendOnly: true,
      view: 'events-all',
      exportTo: { directory: scratchFolder() },
      ...keep(count),
    };
    await rotatorAt(db, dayText(count), series).runOnce();
    await db.collection('events').insertMany([count - 1, count].map((n) => ({ n, time: day(n) })));
    const rotator = rotatorAt(db, dayText(count + 1), series);
    expect(actions(await rotator.runOnce())).toEqual(
      expect.arrayContaining(['rotate', 'refile', 'drop']),
    );
    expect((await rotator.status()).series[0].exports).toHaveLength(1);
    const { findings } = (await rotator.check()).series[0];
    expect(findings.filter(({ level }) => level !== 'ok')).toEqual([]);

    const events = rotatingCollection(db, 'events');
    const all = [...range(count).slice(1), count - 1, count];
    expect(await events.countDocuments()).toBe(all.length);
    expect(await db.collection('mongo_rotate.partials').countDocuments()).toBeGreaterThan(1);
    expect(await events.countDocuments()).toBe(all.length);
    expect(await events.estimatedDocumentCount()).toBe(all.length);
    expect(await events.distinct('n')).toEqual([...new Set(all)]);
    expect(await numbers(events.find())).toEqual(all);
    expect(await numbers(events.find().sort({ time: -1 }).limit(999))).toEqual(all.toReversed());
    expect(await numbers(events.find().sort({ n: 1 }))).toEqual(all);
    expect((await events.page({}, { sort: { n: 1 }, limit: 2 })).documents).toMatchObject([
      { n: 1 },
      { n: 2 },
    ]);

    const thirty = [
      ...range(28).map((n) => ({ $set: { [`f${n}`]: n } })),
      { $sort: { n: 1 } },
      { $limit: 999 },
    ];
    expect(await numbers(events.aggregate(thirty))).toEqual(all);
    expect(await numbers(db.collection('events-all').aggregate(thirty))).toEqual(all);
    const byField = { $lookup: { from: 'events', localField: 'n', foreignField: 'n', as: 'same' } };
    const byPipeline = { $lookup: { from: 'events', pipeline: [{ $count: 'n' }], as: 'total' } };
    const joins = [{ $match: { n: count } }, byField, byField, byField, byPipeline];
    expect(await events.aggregate(joins).toArray()).toMatchObject([
      { same: [{ n: count }], total: [{ n: all.length }] },
    ]);
    expect(beyondLimits).toEqual([]);
  },
  180_000,
);

test('results are stored and kept current where dataSize is refused, which is asked only once', async () => {
  const db = freshDatabase(server.uri, { monitorCommands: true });
  const archive = db.collection('events-202301');
  await archive.insertOne({ time: day(0) });
  await rotatorAt(db, dayText(40), { appendOnly: true }).runOnce();
  await failCommands(db, 'alwaysOn', { failCommands: ['dataSize'], errorCode: ATLAS_ERROR });
  const sent = [];
  db.client.on('commandStarted', ({ commandName }) => sent.push(commandName));
  const events = rotatingCollection(db, 'events');
  expect(await events.countDocuments()).toBe(1);
  await archive.insertOne({ time: day(1) });
  expect(await events.countDocuments()).toBe(2);
  expect(await db.collection('mongo_rotate.partials').countDocuments()).toBe(1);
  expect(sent.filter((name) => name === 'dataSize')).toHaveLength(1);
});
