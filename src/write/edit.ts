import {
  MongoServerError,
  WriteConcern,
  type Db,
  type Document,
  type UpdateOptions,
} from 'mongodb';
import { pathsOverlap } from '../documents.js';
import { RotateError } from '../errors.js';
import { hasCode } from '../mongo/errors.js';
import { collationFor, type Layout } from '../query/plan/layout.js';
import { defined, unsupported } from '../query/plan/options.js';
import { stageName } from '../query/plan/pipeline.js';
import { hintOn, targetsOf, type Target } from '../query/plan/targets.js';
import type { LayoutSource } from '../query/run/layout.js';
import { TimeLimit } from '../query/run/time-limit.js';
import { withEditLock, type Lease } from '../series/leases.js';
import { STATE } from '../series/state.js';
import { respectHolds } from './held.js';

const SHARED_OPTIONS = [
  'collation',
  'comment',
  'hint',
  'let',
  'maxTimeMS',
  'writeConcern',
  'ignoreUndefined',
] as const;
export const DELETE_OPTIONS = [...SHARED_OPTIONS, 'overrideHolds'] as const;
export const UPDATE_OPTIONS = [
  ...SHARED_OPTIONS,
  'arrayFilters',
  'bypassDocumentValidation',
] as const;
export type RotatingDeleteOptions = Pick<UpdateOptions, (typeof SHARED_OPTIONS)[number]> & {
  /** Delete from held periods too. That goes in the history. */
  overrideHolds?: boolean;
};
export type RotatingUpdateOptions = Pick<UpdateOptions, (typeof UPDATE_OPTIONS)[number]>;

const MOST_RENAMES = 20;
const ON_PRIMARY = { w: 1 } as const;

/** The paths that an update writes to. An empty path stands for the whole document. */
function changedPaths(update: Document | Document[]): string[] {
  const keysOf = (fields: Document): string[] =>
    fields instanceof Map ? [...(fields as Map<string, unknown>).keys()] : Object.keys(fields);
  if (Array.isArray(update)) {
    return update.flatMap((stage: Document): string[] => {
      const name = stageName(stage);
      return name === '$unset'
        ? [stage.$unset as string].flat()
        : name === '$set' || name === '$addFields'
          ? keysOf(stage[name])
          : [''];
    });
  }
  const operators = Object.entries<Document>(update);
  if (operators.length === 0 || operators.some(([name]) => !name.startsWith('$'))) {
    throw new RotateError('USAGE', 'An update needs operators, like { $set: { field: value } }.');
  }
  return operators.flatMap(([name, fields]) => [
    ...keysOf(fields),
    ...(name === '$rename' ? Object.values<string>(fields) : []),
  ]);
}

/** Runs one multi-document write on every collection that could have a match, and sums the counts. */
export async function editAll(
  db: Db,
  source: LayoutSource,
  filter: Document,
  update: Document | Document[] | undefined,
  options: RotatingUpdateOptions & RotatingDeleteOptions,
): Promise<{ matched: number; modified: number }> {
  // The driver would take a missing filter for an empty one, and here that means every period.
  if (typeof filter !== 'object' || filter === null)
    throw new RotateError('USAGE', 'Give a filter; {} matches every document.');
  const paths = update ? changedPaths(update) : [];
  const {
    w,
    journal: j,
    wtimeoutMS: wtimeout,
  } = WriteConcern.fromOptions(options) ?? db.writeConcern ?? {};
  if (w === 0) throw unsupported('The option "writeConcern" with w: 0', 'Use w: 1 or majority.');
  const {
    hint,
    arrayFilters,
    comment,
    maxTimeMS,
    bypassDocumentValidation,
    ignoreUndefined = db.bsonOptions.ignoreUndefined,
  } = options;
  const writeConcern = (w ?? j ?? wtimeout) === undefined ? undefined : defined({ w, j, wtimeout });
  const timeLimit = new TimeLimit({ maxTimeMS });
  const counts = { matched: 0, modified: 0 };
  const done = new Set<string>();
  // A replica set copies writes in order, so one wait at the end covers them all. Shards do not.
  let waitsAtEnd = false;
  let election: string | undefined;

  async function write(command: Document): Promise<Document> {
    timeLimit.signal?.throwIfAborted();
    const reply = await source.db.command(
      defined({ ...command, comment, maxTimeMS: timeLimit.left }),
      { ignoreUndefined },
    );
    if (reply.writeErrors?.length) throw new MongoServerError(reply.writeErrors[0]);
    // A new primary may lack the earlier writes.
    if (waitsAtEnd && (election ??= String(reply.electionId)) !== String(reply.electionId))
      throw partlyApplied(source.name, new Error('The primary changed'));
    return reply;
  }

  async function hasMatch(layout: Layout, { member, filter }: Target): Promise<boolean> {
    const find = {
      find: member.name,
      collectionUUID: member.uuid,
      filter,
      hint: hintOn(member, hint),
      collation: options.collation ?? collationFor(layout, member),
      let: options.let,
      projection: { _id: 1 },
      limit: 1,
      singleBatch: true,
      maxTimeMS: timeLimit.left,
    };
    const { cursor } = await source.db.command(defined(find), { ignoreUndefined });
    return cursor.firstBatch.length > 0;
  }

  async function editRemaining(check: () => Promise<void>): Promise<void> {
    const layout = await source.load();
    const { path } = layout.shape.time;
    if (paths.some((changed) => changed === '' || pathsOverlap(changed, path))) {
      throw new RotateError(
        'UNSUPPORTED',
        `This update could change "${path}", which decides a document's collection. Delete the documents and insert them again instead.`,
      );
    }
    const q = update
      ? filter
      : await respectHolds(source.db, layout, filter, options, (target) =>
          hasMatch(layout, target),
        );
    for (const { member } of targetsOf(layout, filter).reverse()) {
      if (done.has(member.id)) continue;
      if (done.size > 0) await check();
      const statement = {
        q,
        hint: hintOn(member, hint),
        collation: options.collation ?? collationFor(layout, member),
      };
      const command = update
        ? {
            update: member.name,
            updates: [defined({ ...statement, u: update, multi: true, arrayFilters })],
            bypassDocumentValidation,
          }
        : { delete: member.name, deletes: [defined({ ...statement, limit: 0 })] };
      const extra = {
        collectionUUID: member.uuid,
        let: options.let,
        writeConcern: waitsAtEnd ? ON_PRIMARY : writeConcern,
      };
      const { n, nModified = 0 } = await write({ ...command, ...extra });
      counts.matched += n;
      counts.modified += nModified;
      done.add(member.id);
    }
  }

  async function editUnder(lease: Lease): Promise<void> {
    let checked = performance.now();
    const check = async (): Promise<void> => {
      if (performance.now() - checked < 1000) return;
      await lease
        .renew()
        .catch((cause: unknown) => Promise.reject(partlyApplied(source.name, cause)));
      checked = performance.now();
    };
    // This tool's own renames wait for the lease. These tries are for those of another script.
    for (let renames = 0; ; renames++) {
      try {
        await editRemaining(check);
        // A failover may have rolled the lease back.
        return await check();
      } catch (error) {
        if (update && hasCode(error, 'QueryPlanKilled')) throw partlyApplied(source.name, error);
        if (!hasCode(error, 'CollectionUUIDMismatch', 'QueryPlanKilled')) throw error;
        if (renames === MOST_RENAMES) throw partlyApplied(source.name, error);
      }
    }
  }

  await timeLimit.count(async () => {
    waitsAtEnd = w !== 1 && (await source.isReplicaSet());
    const series = { db: source.db, name: source.name, signal: timeLimit.signal };
    const patienceMs = (w !== 1 && wtimeout) || undefined;
    await withEditLock(series, editUnder, { writeConcern: ON_PRIMARY, patienceMs });
    // A write that changes nothing waits for all that came before it.
    const nothing = [{ q: { _id: { $in: [] } }, limit: 0 }];
    if (waitsAtEnd) await write({ delete: STATE, deletes: nothing, writeConcern });
  });
  return counts;
}

function partlyApplied(series: string, cause: unknown): RotateError {
  return new RotateError(
    'PARTIAL_WRITE',
    `The write to "${series}" was cut short, and has reached only some documents. Run it again if doing it twice does no harm.`,
    { cause },
  );
}
