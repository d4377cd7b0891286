import { createHash } from 'node:crypto';
import { RotateError } from '../../../errors.js';
import { serialize } from '../../../mongo/bson.js';
import { findCollection } from '../../../mongo/collections.js';
import {
  dropCollection,
  helperName,
  renameCollection,
  type CollectionRef,
} from '../../../mongo/database.js';
import { tolerate } from '../../../mongo/errors.js';
import { createCollection } from '../../../series/definition.js';
import { readDesiredDefinition } from '../../../series/desired-definition.js';
import type { Lease } from '../../../series/leases.js';
import { whenShardable } from '../../../series/lock-wait.js';
import { listMembers } from '../../../series/members.js';
import type { Series } from '../../../series/series.js';
import { readState } from '../../../series/state.js';

const MOST_BUILDS = 4;

export async function discardStandby({ db, name }: Series, lease: Lease): Promise<void> {
  const { standby } = await readState({ db, name });
  if (!standby) return;
  const collection = await findCollection(db, standby.name);
  if (collection) await dropCollection(db, collection);
  await lease.update({ $unset: { standby: true } });
}

/** Returns a standby that matches the live collection as it is at this moment. */
export async function readyStandby(series: Series, lease: Lease): Promise<CollectionRef> {
  const { db } = series;
  for (let builds = 0; builds < MOST_BUILDS; builds++) {
    const [state, members] = await Promise.all([readState(series), listMembers(series)]);
    const { desired } = await readDesiredDefinition(series, members, state);
    const digest = createHash('sha256').update(serialize(desired)).digest('hex');
    const ready =
      state.standby?.digest === digest && (await findCollection(db, state.standby.name));
    if (ready) return ready;

    await discardStandby(series, lease);
    await whenShardable(series, desired);
    const name = helperName('standby');
    await lease.update({ $set: { standby: { name } } });
    try {
      const { compressionRefusal } = await createCollection(db, name, desired);
      await lease.update({
        $set: { 'standby.digest': digest, ...(compressionRefusal && { compressionRefusal }) },
        ...(!compressionRefusal && { $unset: { compressionRefusal: true } }),
      });
    } catch (error) {
      // If the lease is lost, its next holder may have looked for this collection too early.
      await db.dropCollection(name).catch(() => {});
      throw error;
    }
  }
  throw new RotateError(
    'BUSY',
    `The indexes or options of "${series.name}" keep changing. Try again.`,
  );
}

/** Gives the standby the live name, unless a writer has made a collection there first. */
export async function promote({ db, name }: Series, standby: CollectionRef): Promise<void> {
  await renameCollection(db, standby, name).catch(tolerate('NamespaceExists'));
}

export async function createLive(series: Series, lease: Lease): Promise<void> {
  await promote(series, await readyStandby(series, lease));
  await discardStandby(series, lease);
}
