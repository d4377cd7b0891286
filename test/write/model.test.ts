import { expect, test } from '@jest/globals';
import { SEEDED } from '../support/arbitraries.js';
import { connect, freshDatabase, REPLICA_SET, STANDALONE } from '../support/database.js';
import { CASELESS } from '../support/generate-writes.js';
import { repetitions } from '../support/repetitions.js';
import { compareWrites } from '../support/write-model.js';

// A new row takes the next seed, so that the other rows keep their cases.
test.each([
  ['on a replica set', { seed: 1 }],
  ['on a standalone server', { seed: 2, server: STANDALONE }],
  ['under serverApi.strict', { seed: 3, client: { serverApi: { version: '1', strict: true } } }],
  ['with no unique index but _id', { seed: 4, unique: false }],
  ['with a default collation', { seed: 5, options: { collation: CASELESS } }],
])(
  '%s, writes agree with one collection during rotations and refiles',
  async (_name, { seed, server = REPLICA_SET, client, ...shape }) => {
    const db = freshDatabase(server);
    const steps = repetitions(50, 300);
    const tally = await compareWrites(db, {
      application: connect(db.uri, client),
      daemon: connect(db.uri),
      seed: SEEDED.seed * 1000 + seed,
      steps,
      rotations: repetitions(3, 10),
      transactions: server !== STANDALONE,
      ...shape,
    });
    expect(tally.results).toBeGreaterThan(steps / 2);
    expect(tally.duplicates).toBeGreaterThan(0);
    expect(tally.overlaps).toBeGreaterThan(0);
    expect(tally.rotations).toBeGreaterThan(2);
  },
  300_000,
);
