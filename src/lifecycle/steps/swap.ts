import { setTimeout as sleep } from 'node:timers/promises';
import { endAbandonedSession, startRecordedSession } from '../../catalog/abandoned.js';
import type { Claim } from '../../catalog/claims.js';
import { renameCollection } from '../../catalog/database.js';
import { createIndexes, readDefinition } from '../../catalog/definition.js';
import { permissive } from '../../catalog/indexes.js';
import { findCollection, requireCollection } from '../../catalog/members.js';
import type { Series } from '../../catalog/series.js';
import { hasCode, tolerate } from '../../catalog/server-errors.js';
import { changeLayout } from '../../catalog/view.js';
import { messageOf, RotateError } from '../../errors.js';
import type { SwapStep } from '../plan-live.js';
import { renameBehindGate, renameInOpen, type Renames } from './gate.js';
import { withMoveTurn } from './move.js';
import { promote, readyStandby } from './standby.js';

const GATED_TRIES = 25;
/** Each of these has held writers up for a quarter of a second. */
const MOST_TIMEOUTS = 4;
const INDEX_BUILD_PATIENCE_MS = 20_000;

/** Tries until the live collection has its archive name. Returns the number of tries. */
async function renameLive(series: Series, claim: Claim, renames: Renames): Promise<number> {
  const { db, server } = series;
  if (server.topology === 'sharded') {
    // A cluster finishes a rename whatever its time limit, and runs one at a time.
    await renameCollection(db, renames.live, renames.archive);
    return 1;
  }
  const gated = server.topology === 'replica set';
  const { session, id } = startRecordedSession(db);
  try {
    if (gated) {
      await endAbandonedSession(db, claim.state.gate);
      await claim.update({ $set: { gate: id } });
    }
    // Opening connections while the gate is held would keep writers waiting.
    await Promise.all([1, 2, 3].map(() => db.command({ ping: 1 })));
    const patience = performance.now() + INDEX_BUILD_PATIENCE_MS;
    for (let tries = 1, timeouts = 0; ; tries++) {
      const error =
        gated && tries <= GATED_TRIES
          ? await renameBehindGate(db, session, renames, 25 + 5 * tries).catch(
              (cause: unknown) => cause,
            )
          : await renameInOpen(db, renames);
      // A rename that timed out or lost its connection may have happened all the same.
      if (!error || (await findCollection(db, renames.archive))?.uuid.equals(renames.live.uuid))
        return tries;

      if (hasCode(error, 'IndexBuildInProgress') && performance.now() < patience) {
        tries--;
        await sleep(500, undefined, { signal: series.signal });
      } else if (hasCode(error, 'MaxTimeMSExpired')) {
        if (++timeouts === MOST_TIMEOUTS) throw lockedError(series.name, error);
        await sleep(500);
      } else if (hasCode(error, 'Interrupted', 'LockTimeout') && tries <= GATED_TRIES) {
        await sleep(20);
      } else {
        throw error as Error;
      }
    }
  } finally {
    await session.endSession();
  }
}

function lockedError(name: string, cause: unknown): RotateError {
  return new RotateError(
    'BUSY',
    `"${name}" could not be renamed (${messageOf(cause)}), probably as a transaction is open on it. Try again when that has ended.`,
    { cause },
  );
}

export async function swap(
  series: Series,
  step: SwapStep,
  claim: Claim,
): Promise<string | undefined> {
  const { db, name, server } = series;
  // A recorded move knows its source by name.
  if (claim.state.batch?.from === name) await withMoveTurn(series, () => Promise.resolve());
  const standby = await readyStandby(series, claim);
  const renames = { live: { name, uuid: step.uuid }, archive: step.to, standby };
  const { tries, fresh } = await changeLayout(series, 'swap', async () => {
    const tries = await renameLive(series, claim, renames);
    if (server.topology === 'sharded' || !(await findCollection(db, name)))
      await promote(series, standby);
    return { tries, fresh: await requireCollection(db, name) };
  });

  const isStandby = fresh.uuid.equals(standby.uuid);
  await claim.update({
    $set: {
      live: { uuid: fresh.uuid, period: step.period },
      inherits: claim.state.inherits ?? step.to,
    },
    $unset: { gate: true, refusedIndexes: true, ...(isStandby && { standby: true }) },
  });
  if (step.action === 'set-aside')
    await indexSetAside(series, step, isStandby ? name : standby.name);
  if (!isStandby) return 'a writer made the new collection first';
  return tries > 1 ? `${tries} tries` : undefined;
}

/** A text search or a hint fails unless every collection of the series has the index. */
async function indexSetAside({ db, server }: Series, step: SwapStep, model: string): Promise<void> {
  const { indexes } = await readDefinition(db, server, await requireCollection(db, model));
  await createIndexes(
    db,
    { name: step.to, uuid: step.uuid },
    indexes.map(permissive),
    server,
  ).catch(tolerate('IndexOptionsConflict', 'IndexKeySpecsConflict'));
}
