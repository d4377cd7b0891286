import { setTimeout as sleep } from 'node:timers/promises';

/** Longer than a lease lasts. */
export const SUSPENSION_MS = 10_000;
const EXPORT_PATIENCE_MS = 180_000;
const COMMANDS = [
  'renameCollection',
  'drop',
  'collMod',
  'createIndexes',
  'commitTransaction',
  'findAndModify',
  'update',
  'insert',
  'delete',
  'listCollections',
];
const ignore = () => {};

/** Each fault ends by itself. What the fault's own commands answer does not matter. */
export function faultsFor({ set, daemons, pick }) {
  const events = set.db.collection('events');
  const anywhere = {
    'kill a daemon': () => pick(daemons).restart(),
    'suspend a daemon': () => pick(daemons).suspend(SUSPENSION_MS),
    async 'kill an export'() {
      const records = set.db.collection('mongo_rotate.exports');
      const unfinished = () => records.findOne({ documents: { $exists: false } }).catch(ignore);
      const stale = await unfinished();
      // The first export comes once the window has filled.
      for (
        const deadline = Date.now() + EXPORT_PATIENCE_MS;
        Date.now() < deadline;
        await sleep(5)
      ) {
        const found = await unfinished();
        if (!found || found._id === stale?._id) continue;
        await sleep(pick([0, 10, 30]));
        for (const daemon of daemons) daemon.restart();
        return;
      }
      throw new Error('No export began');
    },
    async 'fail commands'() {
      const how = pick([
        { closeConnection: true },
        { errorCode: 91 },
        { errorCode: 8 },
        { writeConcernError: { code: 64, errmsg: 'injected' } },
      ]);
      const data = { appName: 'daemon', failCommands: [pick(COMMANDS), pick(COMMANDS)], ...how };
      await set.admin.command({
        configureFailPoint: 'failCommand',
        mode: { activationProbability: 0.5 },
        data,
      });
      await sleep(2000);
      await set.admin.command({ configureFailPoint: 'failCommand', mode: 'off' });
    },
    'hold a transaction open': () =>
      set.db.client
        .withSession(async (session) => {
          session.startTransaction();
          await events.findOne({}, { session });
          await sleep(2000);
          await session.commitTransaction();
        })
        .catch(ignore),
  };
  if (!set.killPrimary) return anywhere;
  return {
    ...anywhere,
    'step down the primary': () =>
      set.admin.command({ replSetStepDown: 3, secondaryCatchUpPeriodSecs: 2 }).catch(ignore),
    'kill the primary': () => set.killPrimary(1000),
    async 'build an index'() {
      const hang = (mode) =>
        set.admin.command({ configureFailPoint: 'hangAfterStartingIndexBuildUnlocked', mode });
      await events.dropIndex('extra').catch(ignore);
      await hang('alwaysOn');
      await Promise.all([
        events.createIndex({ extra: 1 }, { name: 'extra' }).catch(ignore),
        sleep(1500).then(() => hang('off')),
      ]);
    },
  };
}
