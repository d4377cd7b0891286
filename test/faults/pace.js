import { setTimeout as sleep } from 'node:timers/promises';
import { hasFence } from '../../dist/series/fence.js';
import { DAY } from './clock.js';

const DAYS_OF_GRACE = 3;
const SLOWDOWN = 10;

const startOf = (key) => Date.parse(key.replace(/(\d{4})(\d\d)(\d\d)/, '$1-$2-$3'));

/** When the oldest rotation, refile or drop that is still to do became due. */
async function oldestDue(db, windowDays) {
  const [{ live }, collections] = await Promise.all([
    db.collection('mongo_rotate.state').findOne({ _id: 'events' }),
    db.listCollections({ name: /^events-\d{8}/ }).toArray(),
  ]);
  const dues = collections.map(
    ({ name, options }) =>
      startOf(/\d{8}/.exec(name)[0]) + (hasFence(options) ? windowDays + 1 : 1) * DAY,
  );
  return Math.min(startOf(live.period) + DAY, ...dues);
}

/**
 * Slows the clock while the daemons are behind. Otherwise, on a busy machine, days would end faster
 * than they are refiled, and nothing would ever be exported.
 */
export async function keepPace(clock, db, windowDays, signal) {
  const { dayMs } = clock;
  for (; !signal.aborted; await sleep(dayMs / 2)) {
    const due = await oldestDue(db, windowDays).catch(() => -Infinity);
    clock.dayMs = clock.now() - due > DAYS_OF_GRACE * DAY ? dayMs * SLOWDOWN : dayMs;
  }
}
