import { setTimeout as sleep } from 'node:timers/promises';
import { findCollection, requireCollection } from '../../../mongo/collections.js';
import { isSameUuid, renameCollection, type CollectionRef } from '../../../mongo/database.js';
import { hasCode, isRejection, tolerate } from '../../../mongo/errors.js';
import type { Index } from '../../../mongo/indexes.js';
import { permissive, standIn } from '../../../mongo/stand-ins.js';
import { endAbandonedSession, startRecordedSession } from '../../../mongo/sessions.js';
import { changeLayout } from '../../../series/change-layout.js';
import { createIndexes, readDefinition } from '../../../series/definition.js';
import type { Lease } from '../../../series/leases.js';
import { probeLock, withLockLimit } from '../../../series/lock-wait.js';
import type { Series } from '../../../series/series.js';
import type { SwapStep } from '../plan/live.js';
import { prepareLink, renameBehindGate, renameInOpen, type Renames } from './gate.js';
import { promote, readyStandby } from './standby.js';

/** A decoy takes one more write ticket, which a busy server may not have. */
const TRIES_WITH_DECOY = 2;
const GATED_TRIES = 20;
const INDEX_BUILD_PATIENCE_MS = 20_000;

/** Tries the gate until the renames line up, or else goes without it. */
async function renameOnReplicaSet(
  { db }: Series,
  lease: Lease,
  renames: Renames,
  limitMs: number,
): Promise<void> {
  const { hasRoom, isFast } = await prepareLink(db);
  if (!hasRoom) return renameInOpen(db, renames, limitMs);
  const { session, id } = startRecordedSession(db);
  try {
    await lease.update({ $set: { gate: id } });
    for (let tries = 0; tries < GATED_TRIES; tries++) {
      const options = { limitMs, isWatched: isFast, hasDecoy: isFast && tries < TRIES_WITH_DECOY };
      if (await renameBehindGate(db, session, renames, options).catch(tolerate('LockTimeout')))
        return;
      await sleep(20);
    }
  } finally {
    await session.endSession();
  }
  return renameInOpen(db, renames, limitMs);
}

async function rename(
  series: Series,
  lease: Lease,
  renames: Renames,
  limitMs: number,
): Promise<void> {
  const { db, server } = series;
  if (server.topology === 'replica set') return renameOnReplicaSet(series, lease, renames, limitMs);
  if (server.topology === 'standalone') {
    await prepareLink(db);
    return renameInOpen(db, renames, limitMs);
  }
  // A cluster finishes a rename whatever its time limit, so none is begun that would have to wait.
  await probeLock(series, renames.live, limitMs);
  await renameCollection(db, renames.live, renames.archive);
}

/** One try, which holds writers up for at most `limitMs`. Returns the new live collection. */
function trySwap(
  series: Series,
  lease: Lease,
  renames: Renames,
  limitMs: number,
): Promise<CollectionRef> {
  const { db, name, server } = series;
  return changeLayout(series, 'swap', async () => {
    await rename(series, lease, renames, limitMs).catch(async (error: unknown) => {
      // A rename that timed out or lost its connection may have happened all the same.
      if (!isSameUuid((await findCollection(db, renames.archive))?.uuid, renames.live.uuid))
        throw error;
    });
    if (server.topology === 'sharded' || !(await findCollection(db, name)))
      await promote(series, renames.standby);
    return requireCollection(db, name);
  });
}

export async function swap(
  series: Series,
  step: SwapStep,
  lease: Lease,
): Promise<string | undefined> {
  const { db, name } = series;
  // A recorded move knows its source by name.
  if (lease.state.batch?.from === name)
    await changeLayout(series, 'recover', () => Promise.resolve());
  await endAbandonedSession(db, lease.state.gate);
  const patience = performance.now() + INDEX_BUILD_PATIENCE_MS;
  let tries = 0;

  // The standby is looked at before each try, as the application may have changed an index meanwhile.
  async function attempt(limitMs: number): Promise<Record<'standby' | 'fresh', CollectionRef>> {
    const standby = await readyStandby(series, lease);
    const renames = { live: { name, uuid: step.uuid }, archive: step.to, standby };
    tries++;
    try {
      return { standby, fresh: await trySwap(series, lease, renames, limitMs) };
    } catch (error) {
      if (!hasCode(error, 'IndexBuildInProgress') || performance.now() > patience) throw error;
      await sleep(500, undefined, { signal: series.signal });
      return attempt(limitMs);
    }
  }
  const { standby, fresh } = await withLockLimit(series, name, attempt);

  const isStandby = isSameUuid(fresh.uuid, standby.uuid);
  await lease.update({
    $set: {
      live: { uuid: fresh.uuid, period: step.period },
      inherits: lease.state.inherits ?? step.to,
    },
    $unset: {
      gate: true,
      refusedIndexes: true,
      adoption: true,
      ...(isStandby && { standby: true }),
    },
  });
  if (step.action === 'set-aside')
    await indexSetAside(series, step, isStandby ? name : standby.name);
  if (!isStandby) return 'a writer made the new collection first';
  return tries > 1 ? `${tries} tries` : undefined;
}

/** A text search or a hint fails unless every collection of the series has the index. */
async function indexSetAside({ db, server }: Series, step: SwapStep, model: string): Promise<void> {
  const { indexes } = await readDefinition(db, server, await requireCollection(db, model));
  const build = (index: Index): Promise<void> =>
    createIndexes(db, { name: step.to, uuid: step.uuid }, [index], server).catch(
      tolerate('IndexOptionsConflict', 'IndexKeySpecsConflict'),
    );
  for (const [position, index] of indexes.map(permissive).entries()) {
    await build(index).catch((error: unknown) =>
      isRejection(error) ? build(standIn(index, position)) : Promise.reject(error as Error),
    );
  }
}
