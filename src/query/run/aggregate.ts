import type { Document } from 'mongodb';
import { BATCH_BYTES } from '../../mongo/bulk.js';
import { rawFields, RawValue } from '../../mongo/raw.js';
import { splitGroup, type SplitGroup } from '../plan/partial-group.js';
import { asFind, splitPipeline } from '../plan/pipeline.js';
import { SelfReferences } from '../plan/self-reference.js';
import { find } from './find.js';
import { partialRows } from './partials.js';
import type { Batches, Query } from './query.js';
import { aggregateUnion, aggregateUnionWhole } from './union-read.js';

const INT32 = 0x10;
const INT64 = 0x12;

/** The rows are too many to send back, or would not add up exactly. */
class CannotCombine extends Error {}

/** Runs stages on documents that the client holds, so that the server still does all comparing. */
export async function* onServer(query: Query, documents: unknown[], stages: Document[]): Batches {
  const read = query.detachedRead();
  const pipeline = [{ $documents: { $literal: documents } }, ...stages];
  const feed = read.feed(undefined, { aggregate: 1, pipeline, cursor: { batchSize: 10_000 } });
  try {
    yield* feed;
  } finally {
    await read.close();
  }
}

async function groupEach(
  query: Query,
  filter: Document,
  each: Document[],
  group: SplitGroup,
): Promise<Buffer[] | undefined> {
  let bytes = 0;
  function checkSums(rows: Buffer[]): void {
    for (const fields of rows.map(rawFields)) {
      if (!group.sums.every((sum) => [INT32, INT64].includes(fields.get(sum)!.type)))
        throw new CannotCombine();
    }
  }
  const sample = group.sums.length > 0 ? checkSums : undefined;
  function rows(reply: Buffer[]): void {
    for (const { length } of reply) bytes += length + 8;
    if (bytes > BATCH_BYTES) throw new CannotCombine();
    sample?.(reply);
  }
  try {
    return await partialRows(query, { filter, each, group: group.partial }, { rows, sample });
  } catch (error) {
    if (error instanceof CannotCombine) return undefined;
    throw error;
  }
}

/** The grouping that each collection can do apart, if the pipeline has one. */
export async function parallelGroup(
  { source }: Query,
  rest: Document[],
): Promise<SplitGroup | undefined> {
  const references = new SelfReferences(source.name, []);
  references.widen(rest);
  // On 6.0, mongos cannot join what it has combined with another collection.
  if (references.found || (references.readsCollections && (await source.isSharded())))
    return undefined;
  return splitGroup(rest);
}

/** `whole` says that the caller keeps every document. */
export async function* aggregate(query: Query, pipeline: Document[], whole: boolean): Batches {
  const spec = asFind(pipeline);
  if (spec) return yield* find(query, spec, whole);

  const { filter, each, rest } = splitPipeline(pipeline);
  const group = await parallelGroup(query, rest);
  const rows = group && (await groupEach(query, filter, each, group));
  if (rows)
    return yield* onServer(
      query,
      rows.map((row) => new RawValue(row)),
      group.combine,
    );
  if (whole) yield await aggregateUnionWhole(query, pipeline);
  else yield* aggregateUnion(query, pipeline);
}
