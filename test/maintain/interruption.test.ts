import { describe, expect, test } from '@jest/globals';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { parseConfig } from '../../src/config/schema.js';
import { rotatingCollection } from '../../src/index.js';
import { FULL_PASS } from '../../src/maintain/job.js';
import { maintainerFor } from '../../src/rotator.js';
import {
  connect,
  definitionOf,
  expireLeases,
  failCommands,
  freshDatabase,
  names,
  REPLICA_SET,
  rotatorAt,
  scratchFolder,
  TOPOLOGIES,
  utc,
} from '../support/database.js';
import { repetitions } from '../support/repetitions.js';

const NOW = '2026-11-01';
const WRITES = [
  'insert',
  'update',
  'delete',
  'findAndModify',
  'create',
  'createIndexes',
  'collMod',
  'drop',
  'renameCollection',
  'commitTransaction',
];

/** A pass with every kind of work in it: rotate, refile, a collision, fence, view, export and drop. */
async function scenario(server) {
  const db = freshDatabase(server);
  const series = {
    retention: { periods: 3 },
    view: 'all',
    exportTo: { directory: scratchFolder() },
  };
  const insert = (name, ...documents) =>
    db.collection(name).insertMany(documents.map(([_id, time]) => ({ _id, time: utc(time) })));
  await insert('events-202601', [1, '2026-01-15'], [2, '2026-09-15']);
  await insert('events', [2, '2026-09-16'], [3, '2026-08-15'], [4, '2026-10-15']);
  await db.collection('events').createIndex({ time: 1 });
  return { db, series };
}

async function endState({ db, series }) {
  const collections = (await names(db)).filter((name) => name !== 'all');
  const contents = async (name) => (await db.collection(name).find().toArray()).length;
  return {
    collections: await Promise.all(
      collections.map(async (name) => [name, await contents(name), await definitionOf(db, name)]),
    ),
    read: await rotatingCollection(db, 'events').find().sort({ time: 1 }).toArray(),
    viewed: await db.collection('all').find().sort({ time: 1 }).toArray(),
    files: readdirSync(join(series.exportTo.directory, db.databaseName)).sort(),
  };
}

async function finish(setting) {
  await rotatorAt(setting.db, NOW, setting.series).runOnce();
  const state = await endState(setting);
  await setting.db.dropDatabase();
  return state;
}

describe.each(TOPOLOGIES)('on %s, a second run reaches the same end', (_name, server) => {
  test('after a stop at any step', async () => {
    const expected = await finish(await scenario(server));
    expect(expected.read.map(({ _id }) => _id)).toEqual([3, 2, 2, 4]);
    let steps = 0;
    for (let isCutShort = true; isCutShort; steps++) {
      const setting = await scenario(server);
      const stop = new AbortController();
      const maintainer = maintainerFor(
        setting.db,
        parseConfig({ collections: { events: setting.series } }).series[0],
        { clock: () => utc(NOW), signal: stop.signal },
      );
      let left = steps + 1;
      const counting = (job) => ({
        ...job,
        apply: (...work) => job.apply(...work).finally(() => --left === 0 && stop.abort()),
      });
      await maintainer.pass(FULL_PASS, ({ policy, series, settings }) =>
        policy.jobs(series, settings, FULL_PASS).map(counting),
      );
      isCutShort = stop.signal.aborted;
      expect(await finish(setting)).toEqual(expected);
    }
    expect(steps).toBeGreaterThan(10);
  });

  test('after a failure from any write onward', async () => {
    const expected = await finish(await scenario(server));
    // STRIDE=1 tries every write; otherwise each seed tries a different share of them.
    const stride = Number(process.env.STRIDE ?? repetitions(11, 3));
    let writes = Number(process.env.SEED ?? 1) % stride;
    for (let hasFailed = true; hasFailed; writes += stride) {
      const setting = await scenario(server);
      const doomed = connect(setting.db.uri, { appName: 'doomed' });
      const recover = await failCommands(
        setting.db,
        { skip: writes },
        { appName: 'doomed', failCommands: WRITES, errorCode: 8 },
      );
      hasFailed = await rotatorAt(doomed, NOW, setting.series)
        .runOnce()
        .then(
          () => false,
          () => true,
        );
      await Promise.all([recover(), doomed.client.close()]);
      await expireLeases(setting.db);
      expect({ writes, ...(await finish(setting)) }).toEqual({ writes, ...expected });
    }
    expect(writes).toBeGreaterThan(50);
  }, 600_000);
});

test('a process that wakes up with a lost lease does no harm, and no further step', async () => {
  const expected = await finish(await scenario(REPLICA_SET));
  const { db, series } = await scenario(REPLICA_SET);
  const maintainer = maintainerFor(db, parseConfig({ collections: { events: series } }).series[0], {
    clock: () => utc(NOW),
  });
  const begun = [];
  const sleepy = (job) => ({
    ...job,
    async apply(step, ...rest) {
      if (begun.includes('drop') || step.action === 'drop') begun.push(step.action);
      if (step.action === 'drop') {
        await expireLeases(db);
        await rotatorAt(db, NOW, series).runOnce();
      }
      return job.apply(step, ...rest);
    },
  });
  const { steps } = await maintainer.pass(FULL_PASS, (opened) =>
    opened.policy.jobs(opened.series, opened.settings, FULL_PASS).map(sleepy),
  );
  expect([begun, steps.filter(({ action }) => action === 'drop')]).toEqual([['drop'], []]);
  expect(await endState({ db, series })).toEqual(expected);
});
