import { rotatorAt, utc } from './database.js';

export const AGAIN = /mongo-rotate: .* Run it again/;

/** Begins a query on the view `all`. The result reads it to its end. */
export async function suspendedRead(db) {
  const cursor = db.collection('all').find({}, { batchSize: 1 });
  await cursor.next();
  return () => cursor.toArray();
}

/** Counts a fixed set of documents through the view, while they are rotated and refiled. */
export async function readViewDuringChanges(db, maintainer, reader, rounds = 4) {
  const documents = Array.from({ length: rounds * 600 }, (_, n) => ({
    round: n % rounds,
    time: utc(`2026-0${1 + (n % 3)}-15`),
  }));
  const tally = { wrong: [], right: 0, refused: 0 };
  for (let round = 0; round < rounds; round++) {
    const rotator = rotatorAt(maintainer, '2026-10-20', { view: 'all' });
    await rotator.runOnce();
    await db.collection('events').insertMany(documents.filter((one) => one.round === round));
    let isChanging = true;
    const change = rotator.rotate({ force: true }).finally(() => (isChanging = false));
    const count = () => reader.collection('all').countDocuments({ round: { $gte: 0 } });
    const note = (found) => (found === (round + 1) * 600 ? tally.right++ : tally.wrong.push(found));
    while (isChanging)
      await count().then(note, (error) => {
        // The server itself ends a query whose collection is renamed under it.
        if (!AGAIN.test(error.message) && error.codeName !== 'QueryPlanKilled') throw error;
        tally.refused++;
      });
    await change;
    note(await count());
  }
  return tally;
}
