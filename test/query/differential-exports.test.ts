import { expect, test } from '@jest/globals';
import { join } from 'node:path';
import { rotatingCollection } from '../../src/index.js';
import { SEEDED } from '../support/arbitraries.js';
import { freshDatabase, names, REPLICA_SET, rotatorAt, STANDALONE } from '../support/database.js';
import { compareQueries, scatter } from '../support/differential.js';
import { removeIndex } from '../support/exports.js';
import { generator } from '../support/generate.js';
import { repetitions } from '../support/repetitions.js';
import { STORES } from '../support/stores.js';

const NOW = '2026-08-20';
const QUERIES = repetitions(12, 150);
const CASE_BLIND = { collation: { locale: 'en', strength: 2 } };
const [directory, database] = STORES.map(([, fresh]) => fresh);

// A new row takes the next seed, so that the other rows keep their cases.
test.each([
  ['with documents of any time in any export', { seed: 2, maintained: false }],
  ['with only dates and nulls', { seed: 3, maintained: false, oddTimes: false }],
  ['in a database, with any time', { seed: 4, maintained: false, store: database }],
  ['without an index', { seed: 5, unindexed: true, maintained: false, oddTimes: false }],
  ['with stored results', { seed: 6, appendOnly: true }],
  [
    'under a collation, on a standalone server',
    { seed: 7, server: STANDALONE, options: CASE_BLIND },
  ],
  ['with the time in _id', { seed: 8, timeField: '_id' }],
  ['with the time in a nested field', { seed: 9, timeField: 'meta.at', maintained: false }],
  ['whose ids recur', { seed: 10, recurringIds: true, client: { promoteValues: false } }],
  ['in milliseconds', { seed: 21, timeFormat: 'millis' }],
  ['in seconds', { seed: 22, timeFormat: 'seconds', maintained: false, oddTimes: false }],
  ['in ISO strings', { seed: 23, timeFormat: 'iso', oddTimes: false }],
  ['in any strings', { seed: 24, timeFormat: 'iso', maintained: false }],
  ...STORES.map(([kind, store]) => [`to ${kind}`, { seed: 1, store }]),
])('months that are partly exported, %s, answer as one collection', async (_name, settings) => {
  const { seed, maintained = true, server = REPLICA_SET, timeField = 'time' } = settings;
  const { store = directory, timeFormat, oddTimes, recurringIds, appendOnly } = settings;
  const db = freshDatabase(server, settings.client);
  const make = generator(SEEDED.seed * 1000 + 100 + seed, {
    timeField,
    timeFormat,
    oddTimes,
    recurringIds,
  });
  const plain = await scatter(db, make, timeField, settings.options);
  const exportTo = await store();
  const rotator = rotatorAt(db, NOW, { timeField, timeFormat, appendOnly, exportTo });
  if (maintained) await rotator.runOnce();
  await rotator.export('2026-01..2026-06');
  // February stays in the database as well, and counts once.
  const gone = (await names(db)).filter((name) => /^events-20260[1356]/.test(name));
  for (const name of gone) {
    await db.dropCollection(name);
    if (settings.unindexed) removeIndex(join(exportTo.directory, db.databaseName, name));
  }

  const told = maintained ? {} : { timeField, timeFormat, exportTo };
  const series = rotatingCollection(db, 'events', { includeExports: true, ...told });
  expect((await series.find().explain()).exports.map(({ name }) => name)).toEqual(gone);
  expect(await series.estimatedDocumentCount()).toBe(300);
  expect(await compareQueries(series, plain, make, QUERIES)).toBeGreaterThan(QUERIES / 3);
  expect((await db.collection('mongo_rotate.partials').countDocuments()) > 0).toBe(
    Boolean(appendOnly),
  );
});
