import type { Document } from 'mongodb';
import { types } from 'node:util';
import { sortsAsUtf8 } from '../../model/strings.js';
import { deserialize, serialize } from '../../mongo/bson.js';
import { BATCH_BYTES } from '../../mongo/bulk.js';
import { hasCode } from '../../mongo/errors.js';
import { exactDate } from '../../mongo/exact.js';
import { RawValue } from '../../mongo/raw.js';
import type { Member } from '../../series/members.js';
import { combineCommand } from '../plan/commands.js';
import { MOST_COLLECTED, MOST_HELD, overLimit } from '../plan/exports/limits.js';
import { hasCollation } from '../plan/layout.js';
import type { GroupPlan } from '../plan/read-plan.js';
import { batchesOf, NeedsFallback, ReadAttempt, type Batches } from './attempt.js';
import { mapConcurrently } from './concurrently.js';
import { CollectedRows } from './exports/collect.js';
import { exportOf } from './exports/open-export.js';
import { PartialCache } from './partial-cache.js';
import { hasUnsafeSums } from './partial-sums.js';

const EXACT_BSON = {
  promoteValues: false,
  promoteLongs: false,
  useBigInt64: false,
  bsonRegExp: true,
  // Decoding a document would reorder field names that are numbers.
  fieldsAsRaw: { values: true },
};

/** A value that was read with `EXACT_BSON`, in a form that is sent as it came. */
function sendable(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sendable);
  if (types.isUint8Array(value)) return new RawValue(value);
  // A date beyond JavaScript's range is read as an invalid one, which would be sent as 1970.
  return types.isDate(value) && Number.isNaN(value.getTime()) ? exactDate(2n ** 63n - 1n) : value;
}

/** A document for each value in the replies to `distinct`, without the identical ones. */
function distinctValues(replies: Document[]): Document[] {
  const texts = new Set<string>();
  const others = new Map<string, unknown>();
  for (const { values } of replies) {
    for (const value of (values as unknown[]).map(sendable)) {
      if (typeof value === 'string') texts.add(value);
      else others.set(Buffer.from(serialize({ value })).toString('latin1'), value);
    }
  }
  return [...texts, ...others.values()].map((value) => ({ value }));
}

/** Undefined unless the values are all strings that JavaScript compares as the server does. */
function sortedTexts({ options, layout }: ReadAttempt, rows: Document[]): string[] | undefined {
  const values = rows.map(({ value }): unknown => value);
  return !hasCollation(options, layout) && values.every(sortsAsUtf8) ? values.sort() : undefined;
}

/** All the commands' rows, as raw BSON, from the stored results where those are still good. */
async function readRows(attempt: ReadAttempt, plan: GroupPlan): Promise<Buffer[]> {
  const { commands, fold, fallback } = plan;
  const cache = new PartialCache(attempt, commands);
  let bytes = 0;

  const tooLarge = (): Error =>
    fallback ? new NeedsFallback() : overLimit('the distinct values', MOST_COLLECTED);
  const collected = (): CollectedRows => new CollectedRows(attempt, tooLarge, fold);

  function check(rows: Buffer[]): Buffer[] {
    for (const { length } of rows) bytes += length + 8;
    if (fold ? bytes > MOST_HELD : fallback && bytes > BATCH_BYTES) throw tooLarge();
    return rows;
  }

  try {
    const perCommand = await attempt.fanOut(commands, async (command) => {
      const stored = await cache.get(command);
      if (stored) return check(stored);
      const rows = command.exported
        ? check(await (await collected().addFrom(command)).all())
        : await attempt.open<Buffer>(command, true).toArray(check);
      cache.set(command, rows);
      return rows;
    });
    await cache.store();
    if (!fold || bytes <= BATCH_BYTES) return perCommand.flat();
    const all = collected();
    for (const rows of perCommand) await all.add(rows);
    return await all.all();
  } catch (error) {
    // A row may be too large for the server where the pipeline's own result is not.
    const isTooLarge = hasCode(error, 'BSONObjectTooLarge', 'ExceededMemoryLimit', 'FacetTooLarge');
    const mayGoOn = fallback && (fold ?? !attempt.layout.inTransaction);
    throw isTooLarge && mayGoOn ? new NeedsFallback() : error;
  }
}

async function readPartials(attempt: ReadAttempt, plan: GroupPlan): Promise<Document[]> {
  if (plan.partials === 'rows') {
    const rows = await readRows(attempt, plan);
    if (await hasUnsafeSums(attempt, plan, rows)) throw new NeedsFallback(plan.withExactSums);
    return rows.map((row) => (plan.combine ? new RawValue(row) : deserialize(row)));
  }
  return distinctValues(
    await attempt.fanOut(plan.commands, (command) => attempt.send(command, EXACT_BSON)),
  );
}

export async function* groupAndCombine(attempt: ReadAttempt, plan: GroupPlan): Batches {
  const partials = await readPartials(attempt, plan);
  const manifests = await mapConcurrently(plan.counted ?? [], (one) => exportOf(one).manifest());
  for (const { count } of manifests) partials.push({ n: count });
  if (!plan.combine)
    return yield { documents: [{ n: partials.reduce((sum, { n }) => sum + Number(n), 0) }] };
  const texts = plan.partials === 'values' && sortedTexts(attempt, partials);
  if (texts) return yield { documents: texts.map((_id) => ({ _id })) };
  yield* combine(attempt, partials, plan.combine);
}

/** Has the server run `stages` on documents that the client holds. `byName` is what they look up. */
export async function* combine(
  attempt: ReadAttempt,
  documents: Document[],
  stages: Document[],
  byName?: Member[],
): Batches {
  const command = { ...combineCommand(attempt, documents, stages), byName };
  if (byName) return yield* batchesOf(attempt.open(command));
  // This reads none of the series' collections, so it needs no replica and no confirmation.
  const { query, layout } = attempt;
  const detached = new ReadAttempt(
    query,
    layout.replica ? { ...layout, replica: undefined, time: undefined } : layout,
  );
  try {
    yield* batchesOf(detached.open(command));
  } finally {
    await detached.close();
  }
}
