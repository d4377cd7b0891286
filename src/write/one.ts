import type { Document } from 'mongodb';
import { rootsOf } from '../documents.js';
import { RotateError } from '../errors.js';
import { includes } from '../model/period.js';
import { rawFields } from '../mongo/raw.js';
import { likeliest, likelyInstant } from '../query/plan/by-key.js';
import { equalities } from '../query/plan/equalities.js';
import { liveIn } from '../query/plan/layout.js';
import { sortOrder } from '../query/plan/options.js';
import { both, targetsOf } from '../query/plan/targets.js';
import type { LoadedLayout } from '../query/run/layout.js';
import type { Member } from '../series/members.js';
import { apply, NOTHING, type Outcome } from './apply.js';
import type { WriteCall } from './call.js';
import { readHolds, respectHolds } from './held.js';
import { decodeTyped } from './index-keys.js';
import type { Statement } from './options.js';
import {
  newKeysOf,
  previewChanges,
  refuseDuplicates,
  refuseMoves,
  risksOf,
  type Change,
} from './preview.js';
import { insertByUpsert } from './upsert.js';

/*
 * A write to one document tries the likeliest collection first. A hit is final, as the server has
 * applied it atomically. A miss has changed nothing, so a read of the whole series then either finds
 * the document or confirms that there is none.
 */

const PATIENCE_MS = 30_000;

/** The collections that may hold a match from around `instant`: the likeliest, then newest first. */
function candidates(layout: LoadedLayout, filter: Document, instant?: number): Member[] {
  const members = targetsOf(layout, filter).map(({ member }) => member);
  const first = likeliest(layout, members, instant);
  return first ? [first, ...members.reverse().filter((member) => member !== first)] : [];
}

/** Matches this document, for as long as the top-level fields of `paths` are as they were read. */
function unchanged(stored: Buffer, paths: string[]): Document {
  const fields = rawFields(stored);
  const condition = (root: string): Document =>
    fields.has(root) ? { $eq: fields.get(root) } : { $exists: false };
  return Object.fromEntries(rootsOf(['_id', ...paths]).map((root) => [root, condition(root)]));
}

/** Undefined if nothing was sent. */
async function writeIn(
  call: WriteCall,
  layout: LoadedLayout,
  member: Member,
  given: Statement,
): Promise<Outcome | undefined> {
  const statement = { ...given, upsert: false };
  const risks = await risksOf(call, layout, member, statement);
  if (!risks) return apply(call, layout, member, statement);

  let changes: Change[] = [];
  for await (changes of previewChanges(call, layout, member, statement, risks));
  const [change] = changes;
  if (!change) return undefined;
  if (risks.time) refuseMoves(layout, member, changes);
  const newKeys = await newKeysOf(call, risks.indexes, changes);
  const look = (): Promise<void> => refuseDuplicates(call, statement, newKeys);
  const clearance = newKeys.length > 0 ? await call.lookForKeys(layout, member, look) : undefined;
  const q = both(statement.q, unchanged(change.stored, risks.paths));
  return apply(call, layout, member, { ...statement, q, deadline: clearance?.deadline });
}

/** Undefined if another write, or a move, got to the document first. */
async function attempt(
  call: WriteCall,
  layout: LoadedLayout,
  statement: Statement,
): Promise<Outcome | undefined> {
  const { time } = layout.shape;
  const fixed = new Map(equalities(statement.q));
  const order = sortOrder(statement.sort);
  const isSorted = order.size > 0 && !fixed.has('_id');
  const holds = statement.u ? undefined : await readHolds(call, layout);

  let miss: Outcome | undefined;
  const [first] = candidates(layout, statement.q, likelyInstant(layout, statement.q));
  if (first && !isSorted && !holds) {
    miss = await writeIn(call, layout, first, statement);
    if (miss?.n) return miss;
  }

  const sortPaths = isSorted
    ? [...order].flatMap(([path, way]) => (typeof way === 'number' && path[0] !== '$' ? path : []))
    : [];
  const found = await call.findOne(
    { filter: statement.q, sort: order, triedLikeliest: Boolean(miss) },
    statement,
    [time.path, ...sortPaths],
  );
  if (!found && statement.upsert)
    return insertByUpsert(call, layout, statement, () =>
      call.findOne({ filter: statement.q }, statement),
    );
  // Even with no match, it is for the server to check the update and to wait for the write concern.
  if (!found)
    return (
      miss ?? apply(call, layout, liveIn(layout), { ...statement, q: both(statement.q, NOTHING) })
    );

  const current = call.transaction ? layout : await call.source.layout();
  let { q } = statement;
  if (isSorted || holds) q = both(q, unchanged(found.row, [time.path, ...sortPaths]));
  if (holds) await respectHolds(call, current, holds, { ...statement, q });
  const instant = time.instantOf(time.valueIn(decodeTyped(found.row)));
  const others = candidates(current, q, instant).filter(
    ({ id, fence }) => id !== found.from?.id && (!fence || includes(fence, instant)),
  );
  for (const member of found.from ? [found.from, ...others] : others) {
    const outcome = await writeIn(call, current, member, { ...statement, q });
    if (outcome?.n) return outcome;
  }
  return undefined;
}

/** Applies a statement to one document of the series, exactly once. */
export async function writeOne(call: WriteCall, statement: Statement): Promise<Outcome> {
  const { turns } = call.source;
  const tryOnce = (): Promise<Outcome | undefined> =>
    call.retrying((layout) => attempt(call, layout, statement));
  async function persist(): Promise<Outcome> {
    for (const began = performance.now(); performance.now() - began < PATIENCE_MS;) {
      const outcome = await tryOnce();
      if (outcome) return outcome;
    }
    throw new RotateError(
      'BUSY',
      `Other writes kept getting to the document in "${call.source.layouts.name}" first. Nothing was written. Try again.`,
    );
  }
  // One that holds a lock or a transaction must not wait for others, which may be waiting for it.
  if (call.lock || call.transaction) return persist();
  const isContended = statement.sort !== undefined && turns.activeCount > 0;
  return (!isContended && (await tryOnce())) || turns(persist);
}
