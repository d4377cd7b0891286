import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import { SEEDED } from '../support/arbitraries.js';
import {
  freshDatabase,
  REPLICA_SET,
  rotationsIn,
  rotatorAt,
  STANDALONE,
} from '../support/database.js';
import { compareQueries, scatter } from '../support/differential.js';
import { generator } from '../support/generate.js';
import { startScript } from '../support/processes.js';
import { repetitions } from '../support/repetitions.js';
import { CLUSTERED } from '../support/values.js';

const NOW = '2026-08-20';
const NUMERIC = { locale: 'en', numericOrdering: true, alternate: 'shifted' };
const QUERIES = repetitions(40, 200);

// A new row takes the next seed, so that the other rows keep their cases.
test.each([
  ['hand-made months with no state', { seed: 1, maintained: false }],
  ['hand-made months with only dates and nulls', { seed: 2, maintained: false, oddTimes: false }],
  ['fenced months', { seed: 3 }],
  ['fenced months with only dates and nulls', { seed: 4, oddTimes: false }],
  ['fenced months with stored results', { seed: 5, appendOnly: true }],
  [
    'a default collation, on a standalone server',
    { seed: 6, server: STANDALONE, options: { collation: { locale: 'en', strength: 2 } } },
  ],
  ['so many weeks that they are read in bundles', { seed: 7, period: 'week' }],
  ['bundles of weeks with only dates and nulls', { seed: 8, period: 'week', oddTimes: false }],
  ['bundles of weeks with stored results', { seed: 9, period: 'week', appendOnly: true }],
  ['the time in _id', { seed: 10, timeField: '_id' }],
  ['the time in a nested field', { seed: 11, timeField: 'meta.at' }],
  ['clustered months with stored results', { seed: 12, options: CLUSTERED, appendOnly: true }],
  ['clustered months with the time in _id', { seed: 13, options: CLUSTERED, timeField: '_id' }],
  ['capped months', { seed: 14, options: { capped: true, size: 2 ** 20 }, maintained: false }],
  ['hand-made months whose ids recur', { seed: 15, recurringIds: true, maintained: false }],
  [
    'clustered weeks whose ids recur',
    { seed: 16, recurringIds: true, options: CLUSTERED, period: 'week' },
  ],
  ['months on a client that promotes no value', { seed: 17, client: { promoteValues: false } }],
  [
    'months on a client with bigints and buffers',
    {
      seed: 18,
      client: { useBigInt64: true, promoteBuffers: true, ignoreUndefined: true },
      recurringIds: true,
    },
  ],
  ['milliseconds', { seed: 31, timeFormat: 'millis' }],
  [
    'milliseconds and nulls as bigints',
    { seed: 32, timeFormat: 'millis', oddTimes: false, client: { useBigInt64: true } },
  ],
  ['seconds', { seed: 33, timeFormat: 'seconds', client: { promoteLongs: false } }],
  [
    'seconds and nulls, unpromoted',
    { seed: 34, timeFormat: 'seconds', oddTimes: false, client: { promoteValues: false } },
  ],
  ['ISO strings', { seed: 35, timeFormat: 'iso', timezone: 'America/New_York' }],
  [
    'weeks of ISO strings and nulls',
    { seed: 36, timeFormat: 'iso', oddTimes: false, period: 'week' },
  ],
  [
    'ISO strings under a collation',
    { seed: 37, timeFormat: 'iso', options: { collation: NUMERIC } },
  ],
])(
  '%s answer as one collection',
  async (
    _name,
    {
      seed,
      maintained = true,
      server = REPLICA_SET,
      timeField = 'time',
      timeFormat,
      timezone,
      oddTimes,
      appendOnly,
      options,
      period,
      recurringIds,
      client,
    },
  ) => {
    const db = freshDatabase(server, client);
    const make = generator(SEEDED.seed * 1000 + seed, {
      timeField,
      timeFormat,
      oddTimes,
      recurringIds,
    });
    const plain = await scatter(db, make, timeField, options, period);
    if (maintained)
      await rotatorAt(db, NOW, { timeField, timeFormat, timezone, appendOnly, period }).runOnce();
    const series = rotatingCollection(db, 'events');
    const { collections } = await series.find().explain();
    expect(
      collections.filter(({ reason }) => reason.includes('its fence')).length >= (period ? 25 : 8),
    ).toBe(maintained);
    expect(await compareQueries(series, plain, make, QUERIES)).toBeGreaterThan(QUERIES / 2);
    expect((await db.collection('mongo_rotate.partials').countDocuments()) > 0).toBe(
      Boolean(appendOnly),
    );
  },
);

test('the answers are the same while another process rotates and refiles', async () => {
  const db = freshDatabase();
  const make = generator(SEEDED.seed);
  const plain = await scatter(db, make, 'time');
  const rotating = await startScript('maintainer', {
    uri: db.uri,
    now: NOW,
    method: 'rotate',
    options: { force: true },
  });
  const series = rotatingCollection(db, 'events');
  for (let n = 300; n < repetitions(310, 340) || (await rotationsIn(db)) <= 10; n++) {
    // An empty collection is not rotated.
    const document = make.document(n);
    await Promise.all([series.insertOne(document), plain.insertOne(document)]);
    await compareQueries(series, plain, make, repetitions(4, 8));
  }
  expect((await rotating.stop()).filter((action) => action === 'rotate').length).toBeGreaterThan(
    10,
  );
}, 300_000);
