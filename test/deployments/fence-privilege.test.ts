import { expect, test } from '@jest/globals';
import { afterTest, insertTimes, rotatorAt } from '../support/database.js';
import { cli, startServer } from '../support/processes.js';
import { startSecured } from '../support/users.js';

test('without collMod, a fence on the live collection gives exit code 3 and a fix that works', async () => {
  const server = await startSecured(startServer, 'standalone');
  afterTest(() => server.stop());
  const { db } = server;
  await insertTimes(db, 'events', '2020-09-15');
  await rotatorAt(db, '2020-10-10').runOnce();
  await db.collection('events').drop();
  await rotatorAt(db, new Date().toISOString().slice(0, -1)).runOnce();
  await db.renameCollection('events-202009', 'events', { dropTarget: true });
  const writer = { uri: server.uriOf('writer') };
  expect(await cli(writer, ['run', '--once'])).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/needs collMod.*rotate --force/),
  });
  expect((await cli(writer, ['rotate', '--force'])).code).toBe(0);
  await db.collection('events').insertOne({ time: new Date() });
  expect((await cli(writer, ['run', '--once'])).code).toBe(0);
});
