import type { Document } from 'mongodb';
import type { Index } from '../mongo/indexes.js';
import { withoutTimeout } from '../mongo/transactions.js';
import { equalities } from '../query/plan/equalities.js';
import { liveIn } from '../query/plan/layout.js';
import type { LoadedLayout } from '../query/run/layout.js';
import type { Member } from '../series/members.js';
import { apply, type Outcome } from './apply.js';
import { NeedsLock, type WriteCall } from './call.js';
import { findDuplicates } from './duplicates.js';
import { indexedPaths } from './index-keys.js';
import type { Statement } from './options.js';
import { inOwnTransaction } from './own-transaction.js';
import { previewUpsert } from './preview.js';
import { updateStages } from './update-stages.js';

async function firstClash(
  call: WriteCall,
  indexes: Index[],
  document: Document,
): Promise<Document | undefined> {
  for (const index of indexes) {
    const [error] = (await findDuplicates(call, index, [document])).values();
    if (error) return error;
  }
  return undefined;
}

/**
 * `findAndModify` takes no UUID. In a transaction, a find that does keeps the live collection from
 * being renamed until the write is done. Undefined if the transaction met another write.
 */
function applyInTransaction(
  call: WriteCall,
  layout: LoadedLayout,
  live: Member,
  statement: Statement,
): Promise<Outcome | undefined> {
  const find = { find: live.name, collectionUUID: live.uuid, batchSize: 0, singleBatch: true };
  return inOwnTransaction(call, async (session) => {
    await withoutTimeout(call.db).command(find, { session });
    return apply(call, layout, live, statement);
  });
}

/** Writes to the live collection, unless another has taken its name since `layout` was loaded. */
async function applyToLive(
  call: WriteCall,
  layout: LoadedLayout,
  statement: Statement,
): Promise<Outcome | undefined> {
  const live = liveIn(layout);
  if (!live && layout.state.live) call.requireLock();
  const isProtected =
    !live || call.lock || call.transaction || (call.uuidOf(live) && !statement.returning);
  if (isProtected) return apply(call, layout, live, statement);
  if (!call.uuidOf(live) || live.options.capped || !(await call.source.layouts.isReplicaSet()))
    throw new NeedsLock();
  return applyInTransaction(call, layout, live, statement);
}

/**
 * The last step of an upsert, when a read that began after `layout` was loaded has found no match.
 * Undefined if there is one by now, as `findMatch` tells.
 */
export async function insertByUpsert(
  call: WriteCall,
  layout: LoadedLayout,
  statement: Statement,
  findMatch: () => Promise<unknown>,
): Promise<Outcome | undefined> {
  const { q, u } = statement;
  await call.requireUniqueIndexes(layout);
  const { unique, idIndex } = await call.source.keyRules(layout);
  const namesId =
    equalities(q).some(([path]) => path.split('.')[0] === '_id') ||
    updateStages(u!, ['_id'], true).length > 0;
  // A filter on nothing but `_id` has been that check already.
  const isIdFree =
    !namesId ||
    (Object.keys(q).join() === '_id' && equalities(q).length === 1 && !statement.collation);
  const indexes = isIdFree ? unique : [idIndex, ...unique];
  const document: Document =
    indexes.length > 0
      ? await previewUpsert(call, layout, statement, indexes.flatMap(indexedPaths))
      : {};
  let duplicate: Document | undefined;
  const look = async (): Promise<unknown> =>
    (duplicate = await firstClash(call, '_id' in document ? indexes : unique, document));
  // No update changes an `_id`, so that look stays good.
  const clearance =
    unique.length > 0 ? await call.lookForKeys(layout, undefined, look) : void (await look());
  if (duplicate && (await findMatch())) return undefined;
  if (duplicate) throw await call.refusal(duplicate, statement);
  return applyToLive(call, layout, { ...statement, deadline: clearance?.deadline });
}
