import type { ClientSession, Document } from 'mongodb';
import { rootsOf } from '../documents.js';
import { RotateError } from '../errors.js';
import { includes } from '../model/period.js';
import { BatchCursor } from '../mongo/batch-cursor.js';
import { isEqual, serialize } from '../mongo/bson.js';
import { commandSized } from '../mongo/bulk.js';
import type { Index } from '../mongo/indexes.js';
import { rawId, type RawValue } from '../mongo/raw.js';
import { snapshotOf } from '../mongo/transactions.js';
import { aggregateOn } from '../query/plan/commands.js';
import { hasOperators } from '../query/plan/equalities.js';
import { defined, sortOrder, unsupported } from '../query/plan/options.js';
import type { LoadedLayout } from '../query/run/layout.js';
import type { Member } from '../series/members.js';
import { matchOptions } from './apply.js';
import { ROW, type WriteCall } from './call.js';
import { findDuplicates } from './duplicates.js';
import { decodeTyped, indexedPaths, keysOf } from './index-keys.js';
import type { Statement } from './options.js';
import { mayChange, updateStages, upsertStages } from './update-stages.js';

const BATCH = 1000;

/** What an update could break in one collection. */
export interface Risks {
  indexes: Index[];
  /** It could take a document's time out of its archive's period. */
  time: boolean;
  paths: string[];
}

/** One document as it is stored, and the fields at risk as the update would leave them. */
export interface Change {
  stored: Buffer;
  id: RawValue;
  before: Document;
  after: Document;
}

/** Undefined for the usual update, which needs no preview. */
export async function risksOf(
  call: WriteCall,
  layout: LoadedLayout,
  member: Member,
  { u }: Statement,
): Promise<Risks | undefined> {
  if (!u) return undefined;
  const codec = layout.shape.time;
  const { unique } = await call.source.keyRules(layout);
  const indexes = unique.filter((index) => mayChange(u, indexedPaths(index)));
  // A replacement or a `$set` shows the time that it gives.
  const given = codec.instantOf(codec.valueIn(hasOperators(u) ? (u as Document).$set : u));
  const time =
    member.role === 'archive' &&
    mayChange(u, [codec.path]) &&
    !includes(member.fence ?? member.period, given);
  if (indexes.length === 0 && !time) return undefined;
  if (indexes.length > 0) await call.requireUniqueIndexes(layout);
  return {
    indexes,
    time,
    paths: [...indexes.flatMap(indexedPaths), ...(time ? [codec.path] : [])],
  };
}

function projectionOf(paths: string[]): Document {
  return Object.fromEntries(rootsOf(['_id', ...paths]).map((root) => [root, 1]));
}

function openRaw(call: WriteCall, command: Document, session?: ClientSession): BatchCursor<Buffer> {
  const { let: variables, comment } = call.options;
  const fields = defined({ ...command, let: variables, comment, maxTimeMS: call.timeLimit.left });
  const options = {
    ...call.bson,
    ...snapshotOf(session)?.cursorOptions,
    batchSize: BATCH,
    session,
  };
  return new BatchCursor<Buffer>(call.db, fields, { ...options, raw: true });
}

/** What the statement would do to the documents that it matches in `member`. Nothing is written. */
export async function* previewChanges(
  call: WriteCall,
  layout: LoadedLayout,
  member: Member,
  statement: Statement,
  { paths }: Risks,
): AsyncGenerator<Change[], void> {
  const { q, u, multi } = statement;
  const { hint, collation } = matchOptions(layout, member, statement);
  const shared = { collectionUUID: call.uuidOf(member), collation };
  const projection = projectionOf(paths);
  const stages = [...updateStages(u!, paths), { $project: projection }];
  const extent = multi
    ? { batchSize: BATCH }
    : { sort: sortOrder(statement.sort), limit: 1, singleBatch: true };
  const cursor = openRaw(
    call,
    { find: member.name, ...shared, filter: q, hint, projection, ...extent },
    call.transaction,
  );
  try {
    for (let batch; (batch = await call.inTurn(() => cursor.next())).length > 0;) {
      const pipeline = [{ $match: { _id: { $in: batch.map(rawId) } } }, ...stages];
      const aggregate = {
        aggregate: member.name,
        ...shared,
        pipeline,
        cursor: { batchSize: BATCH + 1 },
      };
      const results = await call.inTurn(() => openRaw(call, aggregate, call.transaction).toArray());
      if (!results.every(rawId))
        throw unsupported(
          'An update pipeline that removes _id',
          'Let it keep _id, as the server does anyway.',
        );
      const byId = new Map(results.map((result) => [rawId(result).key, result]));
      yield batch.flatMap((stored) => {
        const id = rawId(stored);
        // A replacement with another _id is for the server to refuse.
        const result = byId.get(id.key) ?? stored;
        return { stored, id, before: decodeTyped(stored), after: decodeTyped(result) };
      });
    }
  } finally {
    await cursor.close();
  }
}

/** The fields at `paths` of the document that an upsert would insert. */
export async function previewUpsert(
  call: WriteCall,
  layout: LoadedLayout,
  { q, u, collation = layout.collation as Statement['collation'] }: Statement,
  paths: string[],
): Promise<Document> {
  const stages = [...upsertStages(q, u!, paths), { $project: projectionOf(paths) }];
  const [result] = await openRaw(call, {
    ...aggregateOn([{}], stages),
    collation,
  }).toArray();
  return decodeTyped(result!);
}

/** A document may have any time in the live collection, but in an archive only one of its period. */
export function refuseMoves(
  { shape: { time } }: LoadedLayout,
  member: Member,
  changes: Change[],
): void {
  if (member.role !== 'archive') return;
  const range = member.fence ?? member.period;
  const belongs = (document: Document): boolean =>
    includes(range, time.instantOf(time.valueIn(document)));
  if (!changes.some(({ before, after }) => belongs(before) && !belongs(after))) return;
  const span = [range.start, range.end].map((instant) => new Date(instant).toISOString());
  throw new RotateError(
    'UNSUPPORTED',
    `This update would take "${time.path}" out of the period of "${member.name}" (${span.join(' to ')}), and the time decides a document's collection. Nothing was written. Delete the document and insert it again instead.`,
  );
}

/** An index, and the changes that give a document a key that it did not have there. */
export type NewKeys = [Index, Change[]];

/** The documents that a partial index takes, which only the server can tell. */
async function inIndex(
  call: WriteCall,
  index: Index,
  documents: Document[],
): Promise<Set<Document>> {
  const { partialFilterExpression: $match, collation } = index;
  if (!$match) return new Set(documents);
  const taken = new Set<Document>();
  for (const group of commandSized(documents, (document) => serialize(document).length + 32)) {
    const numbered = group.map((document, position) => ({ ...document, [ROW]: position }));
    const command = {
      ...aggregateOn(numbered, [{ $match }, { $project: { [ROW]: 1 } }]),
      collation,
    };
    for (const row of await openRaw(call, command).toArray())
      taken.add(group[decodeTyped(row)[ROW] as number]!);
  }
  return taken;
}

export async function newKeysOf(
  call: WriteCall,
  indexes: Index[],
  changes: Change[],
): Promise<NewKeys[]> {
  const found: NewKeys[] = [];
  for (const index of indexes) {
    const deciding = {
      name: '',
      key: Object.fromEntries(indexedPaths(index).map((path) => [path, 1])),
    };
    const changed = changes.filter(
      ({ before, after }) => !isEqual(keysOf(before, deciding), keysOf(after, deciding)),
    );
    const taken = await inIndex(
      call,
      index,
      changed.flatMap(({ before, after }) => [before, after]),
    );
    const gaining = changed.filter(({ before, after }) => {
      const had = taken.has(before) ? keysOf(before, index) : [];
      return (
        taken.has(after) &&
        keysOf(after, index).some((key) => !had.some((old) => isEqual(old, key)))
      );
    });
    if (gaining.length > 0) found.push([index, gaining]);
  }
  return found;
}

/** Throws the error for the first change that would make a duplicate, if any would. */
export async function refuseDuplicates(
  call: WriteCall,
  statement: Statement,
  newKeys: NewKeys[],
): Promise<void> {
  for (const [index, changes] of newKeys) {
    const ids = changes.map(({ id }) => id);
    const [error] = (
      await findDuplicates(
        call,
        index,
        changes.map(({ after }) => after),
        ids,
      )
    ).values();
    if (error) throw await call.refusal(error, statement);
  }
}
