import { expect, test } from '@jest/globals';
import { rotatingCollection } from '../../src/index.js';
import { freshDatabase, rotatorAt, utc } from '../support/database.js';

test('an unsorted cursor that a refile interrupts does not take one document for another', async () => {
  const db = freshDatabase();
  const twin = { _id: 1, time: utc('2026-09-15') };
  const others = [2, 3, 4, 5].map((_id) => ({ _id, time: utc('2026-08-15') }));
  // The misplaced twin is read first, and the refile then puts it after the other.
  await db.collection('events-202608').insertMany([{ ...twin, n: 'first' }, ...others]);
  await db.collection('events-202609').insertOne({ ...twin, n: 'second' });
  await rotatorAt(db, '2026-10-25', { refileLimit: 0 }).runOnce();
  const cursor = rotatingCollection(db, 'events').find({}, { batchSize: 1 });
  expect(await cursor.next()).toMatchObject({ n: 'first' });
  await rotatorAt(db, '2026-10-25').refile();
  await expect(cursor.toArray()).rejects.toMatchObject({ code: 'LAYOUT_CHANGED', retryable: true });
});
