import type { Document } from 'mongodb';
import { isEqual } from '../../mongo/bson.js';
import { driverOf } from '../../mongo/driver.js';
import { retryOnLayoutChange, SERVER_CODES, tolerate } from '../../mongo/errors.js';
import { isOwnIndex, type Index } from '../../mongo/indexes.js';
import { mapConcurrently } from '../../query/run/concurrently.js';
import { listIndexes } from '../../series/definition.js';
import type { Member } from '../../series/members.js';
import type { IndexCall } from './call.js';
import { readCatalog, readSeriesIndexes, type Listed } from './catalog.js';
import { forgetSuspended } from './expiry.js';

type Choice = (index: Index, member: Member) => boolean;

/** Drops the chosen indexes from every collection. Returns whether there were any. */
export async function dropChosen(
  call: IndexCall,
  isChosen: Choice,
  ...tolerated: Parameters<typeof tolerate>
): Promise<boolean> {
  const { source } = call;
  const dropped: Listed[] = [];
  const dropFrom = (group: 'models' | 'others'): Promise<void> =>
    retryOnLayoutChange(async () => {
      // An archive that the live collection has yet to match goes before it, or a mend would undo the drop.
      const catalog = await readCatalog(source);
      const members = group === 'models' ? catalog.models.toReversed() : catalog.others;
      const stored = await mapConcurrently(members, ({ name }) => listIndexes(source.db, name));
      for (const [position, member] of members.entries()) {
        // Of several indexes that can serve a shard key, the oldest is then the one that must stay.
        for (const index of stored[position]!.toReversed()) {
          if (isOwnIndex(index) || !isChosen(index, member)) continue;
          await call.drop(member.name, index.name).catch(tolerate('IndexNotFound', ...tolerated));
          dropped.push({ index, member });
        }
      }
    });

  // The live collection comes last, so that a drop that is cut short leaves the index listed.
  await dropFrom('others');
  await call.betweenRotations(async (lease) => {
    await dropFrom('models');
    // Other processes learn that there is a key less to check.
    if (dropped.some(({ index }) => index.unique)) await lease.raiseVersion();
  });
  // These were rotated, or made by a refile, meanwhile.
  await dropFrom('others');
  await forgetSuspended(source, dropped);
  return dropped.length > 0;
}

/** Drops all but the `_id` index and a shard key's, as the server does. */
export async function dropAllIndexes(call: IndexCall): Promise<Document> {
  const { layout, listed } = await readSeriesIndexes(call.source);
  if (layout.members.length === 0) return call.drop(call.source.name, '*');
  const isDroppable: Choice = ({ name, clustered }) => name !== '_id_' && !clustered;
  await dropChosen(call, isDroppable, 'CannotDropShardKeyIndex');
  return { nIndexesWas: listed.length, msg: 'non-_id indexes dropped for collection', ok: 1 };
}

/** `wanted` is a name or, as the server also takes, a key. */
export async function dropIndex(call: IndexCall, wanted: string | Document): Promise<Document> {
  if (wanted === '*') return dropAllIndexes(call);
  const { layout, listed } = await readSeriesIndexes(call.source);
  if (layout.members.length === 0) return call.drop(call.source.name, wanted as string);
  const names = listed
    .filter(({ index }) => isEqual(Object.entries(index.key), Object.entries(wanted ?? {})))
    .map(({ index }) => index.name);
  const name = typeof wanted === 'string' ? wanted : names.length === 1 && names[0];
  if (name && (await dropChosen(call, (index) => index.name === name)))
    return { nIndexesWas: listed.length, ok: 1 };
  throw new (driverOf(call.db).MongoServerError)({
    message: `index not found with ${typeof wanted === 'string' ? `name [${wanted}]` : 'just that key'}`,
    code: SERVER_CODES.IndexNotFound,
    codeName: 'IndexNotFound',
  });
}
