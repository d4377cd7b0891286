import { setTimeout as sleep } from 'node:timers/promises';

/** Longer than a lease lasts. */
export const SUSPENSION_MS = 10_000;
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
    // The first leaves whole files that were never verified, and the second perhaps some of them.
    async 'kill an export'() {
      for (const when of [{ stage: '^verify' }, { stage: '^export', afterMs: pick([5, 15, 40]) }]) {
        await Promise.any(daemons.map((daemon) => daemon.dieAt(when)));
        for (const daemon of daemons) daemon.restart();
      }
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
