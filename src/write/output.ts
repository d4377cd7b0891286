import { ObjectId, type CollationOptions, type Db, type Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { commandSized, insertCommand, runWrite } from '../mongo/bulk.js';
import { listCollections, requireCollection } from '../mongo/collections.js';
import { isSameUuid, MAJORITY, ownDatabase } from '../mongo/database.js';
import { hasCode } from '../mongo/errors.js';
import { isStrict } from '../mongo/server.js';
import { writeConcernOf } from '../mongo/write-concern.js';
import { withOptions } from '../query/plan/commands.js';
import { defined, unsupported } from '../query/plan/options.js';
import { checkTarget, type Output, type RotatingAggregateOptions } from '../query/plan/output.js';
import { stageName } from '../query/plan/pipeline.js';
import { pipelineRequest } from '../query/plan/planner.js';
import type { PipelineRequest } from '../query/plan/read-plan.js';
import { planUnion } from '../query/plan/union.js';
import { execute, readAll } from '../query/run/execute.js';
import { explain, type Explanation, type Verbosity } from '../query/run/explain.js';
import type { Query } from '../query/run/query.js';
import { Retries } from '../query/run/retries.js';
import { createWithOptions } from '../series/definition.js';
import { withEditLock } from '../series/leases.js';
import { ROW } from './call.js';

/*
 * An answer is known to be whole only once it has been read, and the server carries on with a write
 * when its client dies. So the answer goes to a staging collection, and from there, once, to the target.
 */

const STAGING = 'mongo_rotate.staging.';
/** A staging collection this old was left by a process that died. */
const ABANDONED_AFTER_MS = 24 * 3_600_000;

/** Each document is wrapped, as its `_id` may be missing or recur. */
function stagingRequest({ pipeline }: Output, db: string, coll: string): PipelineRequest {
  const stages = [{ $replaceWith: { document: '$$ROOT' } }, { $out: { db, coll } }];
  return { kind: 'union', pipeline: [...pipeline, ...stages], buffered: true };
}

function finalCommand(query: Query, { stage }: Output, staging: string): Document {
  const options: RotatingAggregateOptions = query.options;
  const fields = {
    aggregate: staging,
    pipeline: [{ $replaceWith: '$document' }, stage],
    cursor: {},
    bypassDocumentValidation: options.bypassDocumentValidation || undefined,
    writeConcern: writeConcernOf(query.db, options),
  };
  return withOptions({ layout: query.layout!, options }, { members: [], fields });
}

/** Returns false if the collections changed meanwhile. */
async function tryStaging(query: Query, request: PipelineRequest): Promise<boolean> {
  const retries = new Retries(query);
  let attempt;
  try {
    attempt = await retries.nextAttempt(request);
    await attempt.open(planUnion(request, attempt).commands[0]!).toArray();
    await attempt.confirm();
    return true;
  } catch (error) {
    retries.failed(error);
    return false;
  } finally {
    await attempt?.close();
  }
}

/** `$out` cannot read a snapshot, so the second try makes rotations and refiles wait. */
async function stage(query: Query, request: PipelineRequest): Promise<void> {
  if (await tryStaging(query, request)) return;
  const { db, name } = query.source;
  await withEditLock({ db, name, signal: query.timeLimit.signal }, () =>
    readAll(query, request),
  ).catch((cause: unknown) => {
    if (!hasCode(cause, 'Unauthorized')) throw cause;
    const message = `The collections of "${name}" changed during this pipeline, and the user may not make them wait. Nothing was written. Try again, or grant readWrite on "${db.databaseName}".`;
    throw new RotateError('LAYOUT_CHANGED', message, { cause });
  });
}

/** What exports give passes through the client, which therefore fills the staging collection. */
async function stageFromClient(query: Query, output: Output, db: Db, name: string): Promise<void> {
  const staging = await createWithOptions(db, name, {});
  // The driver can leave a document as bytes only inside an array.
  const $project = { _id: 0, [ROW]: { $concatArrays: [[{ document: '$$ROOT' }]] } };
  query.driverOptions.fieldsAsRaw = { [ROW]: true };
  const request = pipelineRequest([...output.pipeline, { $project }], false);
  for await (const { documents } of execute(query, request)) {
    const rows = documents.map((document) => document[ROW][0] as Buffer);
    for (const some of commandSized(rows, ({ length }) => length)) {
      const command = insertCommand(staging, some);
      const collectionUUID = isStrict(db) ? undefined : staging.uuid;
      await runWrite(db, defined({ ...command, collectionUUID, writeConcern: MAJORITY }));
    }
  }
  // After a failover or an erase, it may be another collection of the same name.
  if (!isSameUuid((await requireCollection(db, name)).uuid, staging.uuid))
    throw new RotateError(
      'LAYOUT_CHANGED',
      'The answer was dropped before it was whole. Nothing was written. Try again.',
    );
}

function listStaging(db: Db): Promise<{ name: string }[]> {
  return listCollections(db, { name: { $regex: `^mongo_rotate\\.staging\\.[0-9a-f]{24}$` } });
}

/** For an erase. A pipeline that is still running then fails, and writes nothing more. */
export async function dropStagingWith(
  db: Db,
  filter: Document,
  collation: Document,
): Promise<void> {
  const pipeline = [
    { $replaceWith: '$document' },
    { $match: filter },
    { $limit: 1 },
    { $count: 'n' },
  ];
  for (const { name } of await listStaging(db)) {
    const found = await db
      .collection(name)
      .aggregate(pipeline, { collation: collation as CollationOptions })
      .toArray();
    if (found.length > 0) await db.dropCollection(name);
  }
}

async function dropStaging(db: Db, own: string): Promise<void> {
  for (const { name } of await listStaging(db)) {
    const age = Date.now() - new ObjectId(name.slice(STAGING.length)).getTimestamp().getTime();
    if (name === own || age > ABANDONED_AFTER_MS)
      await db.dropCollection(name, { writeConcern: { w: 1 } });
  }
}

/** Returns the target's database. */
async function prepare(query: Query, output: Output): Promise<Db> {
  const { db, source, options } = query;
  const name = stageName(output.stage);
  if (query.snapshot)
    throw unsupported(`${name} in a transaction or a snapshot session`, 'Run it outside of one.');
  if (options.hint) throw unsupported(`The option "hint" with ${name}`, 'Leave it out.');
  query.layout = await source.load();
  checkTarget(
    output,
    { database: db.databaseName, name: source.name },
    query.layout.state.settings,
  );
  return ownDatabase(db, output.target.db || db.databaseName);
}

/** Runs a pipeline that ends in `$out` or `$merge`. `query` must read the primary. */
export async function writeOutput(query: Query, output: Output): Promise<void> {
  const { timeLimit, driverOptions, options } = query;
  const db = await prepare(query, output);
  const staging = STAGING + new ObjectId().toHexString();
  try {
    if (options.includeExports) await stageFromClient(query, output, db, staging);
    else await stage(query, stagingRequest(output, db.databaseName, staging));
    // A failover may have undone it, and a missing collection would read as an empty answer.
    const { uuid } = await requireCollection(db, staging);
    timeLimit.signal?.throwIfAborted();
    const command = {
      ...finalCommand(query, output, staging),
      ...defined({ collectionUUID: isStrict(db) ? undefined : uuid, maxTimeMS: timeLimit.left }),
    };
    // The driver never sends a plain command twice.
    await db.command(command, { ...driverOptions, session: options.session });
  } finally {
    await dropStaging(db, staging).catch(() => {});
  }
}

/** Nothing is written, whatever the verbosity. */
export async function explainOutput(
  query: Query,
  output: Output,
  verbosity?: Verbosity,
): Promise<Explanation> {
  const { databaseName } = await prepare(query, output);
  const staging = `${STAGING}<random>`;
  const staged = await explain(
    query,
    query.options.includeExports
      ? pipelineRequest(output.pipeline, false)
      : stagingRequest(output, databaseName, staging),
  );
  const { collections } = verbosity
    ? await explain(query, { kind: 'union', pipeline: output.pipeline }, verbosity)
    : staged;
  const note = `on database ${databaseName}, once the answer is known to be whole`;
  const last = { command: finalCommand(query, output, staging), note };
  return { ...staged, collections, commands: [...staged.commands, last] };
}
