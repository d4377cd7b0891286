import { setTimeout as sleep } from 'node:timers/promises';
import { afterTest, utc } from './database.js';

/** Calls `work` again and again. The result stops that, and tells how it went. */
export function loop(work) {
  const tally = { done: 0, errors: [] };
  let isRunning = true;
  const running = (async () => {
    while (isRunning)
      await work().then(
        () => tally.done++,
        (error) => tally.errors.push(error),
      );
  })();
  const stop = () => ((isRunning = false), running.then(() => tally));
  afterTest(stop);
  return stop;
}

/** Starts `work` while a transaction is open on `events`. Inserts must get through before that has ended. */
export function besideTransaction(db, work) {
  const events = db.collection('events');
  const document = () => ({ time: utc('2026-10-16') });
  return db.client.withSession(async (session) => {
    session.startTransaction();
    await events.insertOne(document(), { session });
    const working = work();
    working.catch(() => {});
    try {
      for (let inserts = 0; inserts < 8; inserts++, await sleep(250))
        await events.insertMany([document(), document(), document()], { maxTimeMS: 10_000 });
    } finally {
      await session.commitTransaction();
    }
    return working;
  });
}
