import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import { SEEDED } from '../support/arbitraries.js';
import { freshDatabase, names, rotatorAt, scratchFolder } from '../support/database.js';
import { compareQueries, scatter } from '../support/differential.js';
import { generator } from '../support/generate.js';
import { named } from '../support/name-formats.js';
import { repetitions } from '../support/repetitions.js';

const NOW = '2026-08-20';
const QUERIES = repetitions(15, 100);

// A new row takes the next seed, so that the other rows keep their cases.
test.each([
  ['{name}_{yyyy}_{MM}', 'fenced', { seed: 1 }],
  ['{name}.{yyyy}.{MM}', 'with no state', { seed: 2, maintained: false }],
  ['{ww}.{yyyy} ({name})', 'in bundles', { seed: 3, period: 'week' }],
  ['{name}-{yyyy}-{MM}', 'beside default names and exports', { seed: 4, changed: true }],
])('periods named %s, %s, answer as one collection', async (nameFormat, _how, settings) => {
  const { seed, maintained = true, period, changed = false } = settings;
  const db = freshDatabase();
  const make = generator(SEEDED.seed * 1000 + 200 + seed);
  const plain = await scatter(db, make, 'time', undefined, period);
  for (const [position, name] of (await names(db)).entries()) {
    const to = named(nameFormat, name);
    if (to !== name && !(changed && position % 2)) await db.renameCollection(name, to);
  }
  if (changed) await rotatorAt(db, NOW).prune();
  const exportTo = changed ? { directory: scratchFolder() } : undefined;
  const rotator = rotatorAt(db, NOW, { nameFormat, period, exportTo });
  if (maintained) await rotator.runOnce({ changeCalendar: changed });
  if (changed) {
    const { steps } = (await rotator.export('2026-01..2026-03')).series[0];
    for (const { collection } of steps) await db.dropCollection(collection);
  }

  const options = maintained ? { includeExports: changed } : { nameFormat };
  const series = rotatingCollection(db, 'events', options);
  expect(await series.countDocuments()).toBe(await plain.countDocuments());
  expect(await compareQueries(series, plain, make, QUERIES)).toBeGreaterThan(QUERIES / 3);
});
