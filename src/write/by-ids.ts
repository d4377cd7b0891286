import type { Binary, Document } from 'mongodb';
import { isObjectId } from '../model/time-codec.js';
import { serialize } from '../mongo/bson.js';
import { commandSized } from '../mongo/bulk.js';
import { isRenamed } from '../mongo/errors.js';
import { equalities } from '../query/plan/equalities.js';
import { hasCollation, liveIn } from '../query/plan/layout.js';
import type { LoadedLayout } from '../query/run/layout.js';
import type { Member } from '../series/members.js';
import { writeCommand } from './apply.js';
import type { Reply, WriteCall } from './call.js';
import { readHolds } from './held.js';
import { confirmLock, partlyApplied } from './many.js';
import type { Statement } from './options.js';
import { Abandoned, inOwnTransaction } from './own-transaction.js';
import { risksOf } from './preview.js';

/*
 * The reply to many statements has only their totals, so a miss cannot be tried again elsewhere.
 * Under the edit lock no document moves, and so one look says where each statement must go.
 */

/** Fewer take less time one by one than the lock and the look do. */
const LEAST = 10;
/** A rotation waits for no more than this many. */
const MOST = 1000;
/** All the ids of a run must fit in one filter. */
const LONGEST_KEY = 1000;

export interface Numbered {
  index: number;
  statement: Statement;
}

type Placed = Map<Numbered, Member>;
type Batch = [Member, Numbered[]];
type Sent = [Numbered[], Reply];

function idIn({ q, multi, collation }: Statement): unknown {
  return multi || collation ? undefined : new Map(equalities(q)).get('_id');
}

/** Undefined for the types whose values only the server can compare. */
function keyOf(id: unknown): string | undefined {
  if (typeof id === 'string' || typeof id === 'number') return `${typeof id} ${id}`;
  if (isObjectId(id)) return id.toHexString();
  const binary = id as Binary | undefined;
  if (binary?._bsontype !== 'Binary') return undefined;
  return `${binary.sub_type} ${Buffer.from(binary.value()).toString('hex')}`;
}

/** The updates, or else the deletes, from `start` on that each name another `_id`. None if they are few. */
export function runOfIds(operations: Partial<Numbered>[], start: number): Numbered[] {
  const keys = new Set<string>();
  const isDelete = !operations[start]!.statement?.u;
  while (keys.size < MOST) {
    const statement = operations[start + keys.size]?.statement;
    const key = statement && !statement.u === isDelete ? keyOf(idIn(statement)) : undefined;
    if (key === undefined || key.length > LONGEST_KEY || keys.has(key)) break;
    keys.add(key);
  }
  return keys.size < LEAST ? [] : (operations.slice(start, start + keys.size) as Numbered[]);
}

/** For each key, the collections that have it. Undefined if the server matched ids that differ to us. */
async function locate(
  call: WriteCall,
  layout: LoadedLayout,
  ids: unknown[],
): Promise<Map<string | undefined, Member[]> | undefined> {
  if (hasCollation({}, layout) && ids.some((id) => typeof id === 'string')) return undefined;
  const places = new Map(ids.map((id) => [keyOf(id), [] as Member[]]));
  const spec = { filter: { _id: { $in: ids } }, projection: { _id: 1 }, buffered: false };
  for await (const { documents, from } of call.find(spec, { batchSize: MOST + 1 }))
    for (const { _id } of documents) if (!places.get(keyOf(_id))?.push(from!)) return undefined;
  return places;
}

/** Leaves out the statements that need checks of their own, and in an ordered write all that follow one. */
async function place(
  call: WriteCall,
  layout: LoadedLayout,
  run: Numbered[],
  ordered: boolean,
): Promise<Placed> {
  const placed: Placed = new Map();
  if (!run[0]!.statement.u && (await readHolds(call, layout))) return placed;
  const ids = run.map(({ statement }) => idIn(statement));
  const places = await locate(call, layout, ids);
  if (!places) return placed;
  const { unique } = await call.source.keyRules(layout);
  for (const [position, one] of run.entries()) {
    const [member = liveIn(layout), another] = places.get(keyOf(ids[position]))!;
    const isPlain =
      member &&
      !another &&
      (!one.statement.upsert || (member.role === 'live' && unique.length === 0)) &&
      !(await risksOf(call, layout, member, one.statement));
    if (isPlain) placed.set(one, member);
    else if (ordered) break;
  }
  return placed;
}

/** One for each collection or, to keep the order, for each stretch of statements in one. */
function batchesOf(placed: Placed, keepsOrder: boolean): Batch[] {
  const batches: Batch[] = [];
  for (const [one, member] of placed) {
    const batch = (keepsOrder ? batches.slice(-1) : batches).find(([{ id }]) => id === member.id);
    if (batch) batch[1].push(one);
    else batches.push([member, [one]]);
  }
  return batches;
}

async function* send(
  call: WriteCall,
  layout: LoadedLayout,
  batches: Batch[],
  ordered: boolean,
): AsyncGenerator<Sent> {
  for (const [member, batch] of batches) {
    for (const some of commandSized(batch, ({ statement }) => serialize(statement).length)) {
      const statements = some.map(({ statement }) => statement);
      const command = { ...writeCommand(call, layout, member, statements), ordered };
      yield [some, await call.send(layout, command)];
    }
  }
}

/** Order matters only if a statement fails. A transaction then undoes them all, and gives undefined. */
async function sendInAnyOrder(
  call: WriteCall,
  layout: LoadedLayout,
  batches: Batch[],
): Promise<Sent[] | undefined> {
  const { w = 1, wtimeout } = call.writeConcern ?? {};
  // A commit that misses its write concern would lose the counts, or be tried again for minutes.
  const canCommit = (w === 1 || w === 'majority') && !wtimeout;
  if (!canCommit || !(await call.source.layouts.isReplicaSet())) return undefined;
  return inOwnTransaction(call, async () => {
    const all: Sent[] = [];
    try {
      for await (const sent of send(call, layout, batches, true)) {
        if (sent[1].reply.writeErrors) throw new Abandoned();
        all.push(sent);
      }
    } catch {
      // Sent in order, the statements meet any lasting error again.
      throw new Abandoned();
    }
    return all;
  });
}

/**
 * Sends a run of statements in few commands. `settle` takes each reply, and says whether to go on.
 * Returns the statements that are left to be written one by one.
 */
export function writeByIds(
  call: WriteCall,
  run: Numbered[],
  ordered: boolean,
  settle: (...sent: Sent) => boolean,
): Promise<Numbered[]> {
  const { name } = call.source.layouts;
  return call.locked(async (lock) => {
    const [layout, placed] = await call.retrying(
      async (layout) => [layout, await place(call, layout, run, ordered)] as const,
    );
    const [fewest, batches] = [batchesOf(placed, false), batchesOf(placed, ordered)];
    const isScattered = batches.length > fewest.length + LEAST;
    const replies =
      (isScattered && (await sendInAnyOrder(call, layout, fewest))) ||
      send(call, layout, batches, ordered);
    const left = new Set(run);
    let hasMissed = false;
    for await (const [sent, result] of replies) {
      const { n, writeErrors = [] } = result.reply;
      // This tool's own renames wait for the lock, so this one is another script's.
      const renamed = (writeErrors as Document[]).find(isRenamed);
      if (renamed && Number(n) > 0) throw partlyApplied(name, call.serverError(renamed));
      if (renamed) break;
      for (const one of sent) left.delete(one);
      hasMissed ||= Number(n) < sent.length;
      if (!settle(sent, result)) break;
    }
    if (hasMissed) await confirmLock(name, lock);
    return [...left];
  });
}
