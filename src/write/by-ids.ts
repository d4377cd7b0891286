import type { Binary, Document } from 'mongodb';
import { isObjectId } from '../model/time-codec.js';
import { serialize } from '../mongo/bson.js';
import { commandSized } from '../mongo/bulk.js';
import { equalities } from '../query/plan/equalities.js';
import { liveIn } from '../query/plan/layout.js';
import type { LoadedLayout } from '../query/run/layout.js';
import type { Member } from '../series/members.js';
import { writeCommand } from './apply.js';
import { isRenamed, type Reply, type WriteCall } from './call.js';
import { readHolds } from './held.js';
import { partlyApplied } from './many.js';
import type { Statement } from './options.js';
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

type Batch = [Member, Numbered[]];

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
  { collation }: LoadedLayout,
  ids: unknown[],
): Promise<Map<string | undefined, Member[]> | undefined> {
  if (collation.locale !== 'simple' && ids.some((id) => typeof id === 'string')) return undefined;
  const places = new Map(ids.map((id) => [keyOf(id), [] as Member[]]));
  const spec = { filter: { _id: { $in: ids } }, projection: { _id: 1 }, buffered: false };
  for await (const { documents, from } of call.find(spec, { batchSize: MOST + 1 }))
    for (const { _id } of documents) if (!places.get(keyOf(_id))?.push(from!)) return undefined;
  return places;
}

/** Leaves out the statements that need checks of their own, and in an ordered write all that follow one. */
async function toBatches(
  call: WriteCall,
  layout: LoadedLayout,
  run: Numbered[],
  ordered: boolean,
): Promise<Batch[]> {
  if (!run[0]!.statement.u && (await readHolds(call, layout))) return [];
  const ids = run.map(({ statement }) => idIn(statement));
  const places = await locate(call, layout, ids);
  if (!places) return [];
  const { unique } = await call.source.keyRules(layout);
  const batches: Batch[] = [];
  for (const [position, one] of run.entries()) {
    const [member = liveIn(layout), another] = places.get(keyOf(ids[position]))!;
    const isPlain =
      member &&
      !another &&
      (!one.statement.upsert || (member.role === 'live' && unique.length === 0)) &&
      !(await risksOf(call, layout, member, one.statement));
    if (!isPlain && ordered) break;
    if (!isPlain) continue;
    const batch = (ordered ? batches.slice(-1) : batches).find(([{ id }]) => id === member.id);
    if (batch) batch[1].push(one);
    else batches.push([member, [one]]);
  }
  return batches;
}

/**
 * Sends a run of statements in as few commands as their order allows. `settle` takes each reply, and
 * says whether to go on. Returns the statements that are left to be written one by one.
 */
export function writeByIds(
  call: WriteCall,
  run: Numbered[],
  ordered: boolean,
  settle: (sent: Numbered[], reply: Reply) => boolean,
): Promise<Numbered[]> {
  const { name } = call.source.layouts;
  const sizeOf = ({ statement }: Numbered): number => serialize(statement).length;
  return call.locked(async (lock) => {
    const left = new Set(run);
    const [layout, batches] = await call.retrying(
      async (layout) => [layout, await toBatches(call, layout, run, ordered)] as const,
    );
    const commands = batches.flatMap(([member, batch]) =>
      [...commandSized(batch, sizeOf)].map((some): Batch => [member, some]),
    );
    let hasMissed = false;
    for (const [member, sent] of commands) {
      const statements = sent.map(({ statement }) => statement);
      const command = { ...writeCommand(call, layout, member, statements), ordered };
      const result = await call.send(layout, command);
      const { n, writeErrors = [] } = result.reply;
      // This tool's own renames wait for the lock, so this one is another script's.
      const renamed = (writeErrors as Document[]).find(isRenamed);
      if (renamed && Number(n) > 0) throw partlyApplied(name, call.serverError(renamed));
      if (renamed) break;
      for (const one of sent) left.delete(one);
      hasMissed ||= Number(n) < sent.length;
      if (!settle(sent, result)) break;
    }
    // A failover may have rolled the lock back, and let a document move out of the way.
    if (hasMissed)
      await lock.renew().catch((cause: unknown) => Promise.reject(partlyApplied(name, cause)));
    return [...left];
  });
}
