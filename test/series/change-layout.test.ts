import { expect, test } from '@jest/globals';
import { UUID } from 'mongodb';
import { changeLayout } from '../../src/series/change-layout.js';
import { freshDatabase } from '../support/database.js';

async function afterDeadMover() {
  const db = freshDatabase();
  const states = db.collection('mongo_rotate.state');
  await states.insertOne({ _id: 'events', format: 1, version: 0, mover: new UUID() });
  return { series: { db, name: 'events' }, state: () => states.findOne() };
}

test.each([
  ['move', 'move', 0],
  ['publish', 'publish', 1],
  ['rename', 'move', 1],
  ['drop', 'move', 1],
  ['swap', 'swap', 0],
  ['recover', 'move', 0],
])('a %s works under the %s lock, at version %d', async (kind, lock, version) => {
  const { series, state } = await afterDeadMover();
  const during = await changeLayout(series, kind, state);
  expect(during).toMatchObject({ version, claims: [{ kind: lock }] });
  expect('mover' in during).toBe(kind === 'swap');
  expect(await state()).toMatchObject({ version, claims: [] });
});

test('a change that is skipped does no work, and makes no reader start over', async () => {
  const { series, state } = await afterDeadMover();
  const work = () => Promise.resolve('dropped');
  expect(await changeLayout(series, 'drop', work, () => Promise.resolve('held'))).toBe('held');
  expect(await state()).toMatchObject({ version: 0, claims: [] });
});
