import { expect, test } from '@jest/globals';
import {
  connect,
  counts,
  failCommands,
  freshDatabase,
  insertTimes,
  rotatorAt,
} from '../support/database.js';

const NOW = '2027-01-02';

test('a move gets through while others keep writing to the state', async () => {
  const db = freshDatabase();
  await insertTimes(db, 'events-202604', '2026-03-15');
  const mover = connect(db.uri, { appName: 'mover', monitorCommands: true });
  let tries = 0;
  mover.client.on('commandStarted', ({ command }) => {
    if (command.delete === 'events-202604') tries++;
  });
  const slow = { appName: 'mover', blockConnection: true, blockTimeMS: 100 };
  await failCommands(db, 'alwaysOn', { ...slow, failCommands: ['delete'] });
  let isDone = false;
  const refile = rotatorAt(mover, NOW)
    .refile()
    .finally(() => (isDone = true));
  // A writer that waits for the lock renews its place in the queue like this.
  while (!isDone && tries < 10)
    await db.collection('mongo_rotate.state').updateOne({}, { $inc: { polls: 1 } });
  await refile;
  expect(tries).toBeLessThanOrEqual(2);
  expect(await counts(db)).toEqual({ 'events-202603': 1, 'events-202604': 0 });
});
