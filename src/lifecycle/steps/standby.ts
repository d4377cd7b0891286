import { BSON } from 'mongodb';
import { createHash } from 'node:crypto';
import { readBlueprint } from '../../catalog/blueprint.js';
import type { Claim } from '../../catalog/claims.js';
import {
  dropCollection,
  helperName,
  renameCollection,
  type CollectionRef,
} from '../../catalog/database.js';
import { createCollection } from '../../catalog/definition.js';
import { findCollection, listMembers } from '../../catalog/members.js';
import type { Series } from '../../catalog/series.js';
import { tolerate } from '../../catalog/server-errors.js';
import { readState } from '../../catalog/state.js';
import { RotateError } from '../../errors.js';

const MOST_BUILDS = 4;

export async function discardStandby({ db, name }: Series, claim: Claim): Promise<void> {
  const { standby } = await readState(db, name);
  if (!standby) return;
  const collection = await findCollection(db, standby.name);
  if (collection) await dropCollection(db, collection);
  await claim.update({ $unset: { standby: true } });
}

/** Returns a standby that matches the live collection as it is at this moment. */
export async function readyStandby(series: Series, claim: Claim): Promise<CollectionRef> {
  const { db } = series;
  for (let builds = 0; builds < MOST_BUILDS; builds++) {
    const [state, members] = await Promise.all([
      readState(db, series.name),
      listMembers(db, series),
    ]);
    const { blueprint } = await readBlueprint(series, members, state);
    const digest = createHash('sha256').update(BSON.serialize(blueprint)).digest('hex');
    const ready =
      state.standby?.digest === digest && (await findCollection(db, state.standby.name));
    if (ready) return ready;

    await discardStandby(series, claim);
    const name = helperName('standby');
    await claim.update({ $set: { standby: { name } } });
    try {
      await createCollection(db, name, blueprint);
      await claim.update({ $set: { 'standby.digest': digest } });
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

export async function createLive(series: Series, claim: Claim): Promise<void> {
  await promote(series, await readyStandby(series, claim));
  await discardStandby(series, claim);
}
