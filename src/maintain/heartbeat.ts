import type { Db, Document } from 'mongodb';
import { states } from '../series/state.js';
import type { Attention } from './job.js';

/* A daemon leaves the time of its last pass in the state, and removes it when it is stopped. */

const QUIET_MS = 10 * 60_000;
const IS_QUIET = {
  daemonSeenAt: { $exists: true },
  $expr: { $lt: ['$daemonSeenAt', { $subtract: ['$$NOW', QUIET_MS] }] },
};
const FORGET = { $unset: { daemonSeenAt: true } };

async function update(db: Db, filter: Document, change: Document): Promise<void> {
  await states(db)
    .updateMany(filter, change, { writeConcern: { w: 1 }, maxTimeMS: 2000 })
    // A pass reports what is wrong with the database, and this must not hold one up.
    .catch(() => {});
}

export function recordHeartbeat(db: Db, series: string): Promise<void> {
  return update(db, { _id: series }, { $currentDate: { daemonSeenAt: true } });
}

export function clearHeartbeat(db: Db, series: string): Promise<void> {
  return update(db, { _id: series }, FORGET);
}

/** For when something else, such as a cron job, has taken over from a daemon that died. */
export function forgetQuietDaemon(db: Db, series: string): Promise<void> {
  return update(db, { _id: series, ...IS_QUIET }, FORGET);
}

export async function findQuietDaemon(db: Db, series: string): Promise<Attention[]> {
  const state = await states(db).findOne({ _id: series, ...IS_QUIET });
  if (!state) return [];
  const message = `The daemon has not served "${series}" since ${state.daemonSeenAt!.toISOString()}, and was not stopped cleanly. See its log and start it again; if it is gone for good, run "mongo-rotate run --once".`;
  return [{ kind: 'absent', message }];
}
