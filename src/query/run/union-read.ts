import { BSON, type Document } from 'mongodb';
import { BATCH_BYTES } from '../../mongo/bulk.js';
import { union, type Branch } from '../../mongo/union.js';
import type { Member } from '../../series/members.js';
import { safeSort } from '../plan/clustered-sort.js';
import { STREAM_BATCH } from '../plan/find-spec.js';
import { unsupported } from '../plan/options.js';
import { isBlocking, splitPipeline, topOfEach } from '../plan/pipeline.js';
import { SelfReferences } from '../plan/self-reference.js';
import { targetsToScan } from '../plan/targets.js';
import type { Feed } from './feed.js';
import { cannotResume, type Batches, type Query } from './query.js';
import type { Read } from './read.js';

const SCORE = '__mongoRotateScore';

export function emptyBranch(name: string): Branch {
  return { name, stages: [{ $match: { _id: { $in: [] } } }] };
}

/**
 * For a sort on `list.1` after a union, the server would fetch only fields named "1" within `list`,
 * and so lose the element. A stage that uses the whole field prevents that.
 */
function keepSortedArrays([first]: Document[]): Document[] {
  const sort: unknown = first?.$sort;
  const paths =
    sort instanceof Map ? [...(sort.keys() as Iterable<string>)] : Object.keys(sort ?? {});
  const fields = paths
    .filter((path) => /\.\d+(\.|$)/.test(path))
    .map((path) => path.split('.')[0]!);
  return fields.map((field) => ({ $set: { [field]: `$${field}` } }));
}

interface UnionRead {
  feed: Feed;
  /** A union reads a missing collection as empty, so these must be checked by name afterwards. */
  unguarded: Member[];
  /** All input has been read by the first reply. */
  isMaterialized: boolean;
}

/** `label` names a field in which each document gets the id of its collection. */
function openUnion(
  read: Read,
  pipeline: Document[],
  liveFirst: boolean,
  label?: string,
): UnionRead {
  const { layout, query } = read;
  if (query.options.hint) {
    throw unsupported(
      'The option "hint" with this sort or pipeline',
      'Leave it out, or sort by the time field alone.',
    );
  }
  const { filter, each, rest } = splitPipeline(pipeline);
  const references = new SelfReferences(layout.shape.name, layout.members);
  const together = references.widen(rest);
  const targets = targetsToScan(layout, filter);
  // Only the first collection is read by UUID, and only it may be renamed once it has been read.
  if (liveFirst && targets.at(-1)?.member.role === 'live') targets.unshift(targets.pop()!);

  const text = Buffer.from(BSON.serialize({ pipeline }));
  // A branch works out text scores only if one of its own stages asks for them.
  const scoring =
    text.includes('textScore') && text.includes('$text\0')
      ? [{ $set: { [SCORE]: { $meta: 'textScore' } } }, { $unset: SCORE }]
      : [];
  // The server moves a filter into the branches by itself, but not a limit or a text search.
  const fits = text.length * targets.length < BATCH_BYTES;
  const members = targets.map(({ member }) => member);
  const top = topOfEach(rest).map((stage) =>
    stage.$sort ? { $sort: safeSort(read, members, stage.$sort, { filter, each }) } : stage,
  );
  const branches: Branch[] = targets.map(({ member, filter: own }) => ({
    name: member.name,
    stages: [
      ...(fits ? [{ $match: own }, ...scoring, ...each, ...top] : []),
      ...(label ? [{ $set: { [label]: member.id } }] : []),
    ],
  }));
  if (branches.length === 0) branches.push(emptyBranch(layout.shape.name));
  // After a union, a blocking stage lets go of its collection, and so outlives a rename.
  if (branches.length === 1 && isBlocking(rest)) branches.push(emptyBranch(branches[0]!.name));

  const { name, stages } = union(branches);
  const batchSize = query.options.batchSize || STREAM_BATCH;
  const aggregate = {
    aggregate: name,
    pipeline: [
      ...stages,
      ...(fits ? [] : [{ $match: filter }, ...each]),
      ...keepSortedArrays(rest),
      ...together,
    ],
    cursor: { batchSize },
  };
  const [first, ...others] = members;
  return {
    feed: read.feed(first, aggregate, { batchSize }),
    unguarded: references.found ? layout.members : others,
    isMaterialized: isBlocking(rest) && !references.found,
  };
}

async function confirm(read: Read, { unguarded }: UnionRead): Promise<void> {
  await Promise.all([read.confirmNames(unguarded), read.confirm()]);
}

/** Runs a pipeline over the union of the collections. A change after its first batch ends it. */
export function aggregateUnion(query: Query, pipeline: Document[], label?: string): Batches {
  let hasGiven = false;
  return query.resuming(async function* (read, tries) {
    if (hasGiven) throw cannotResume(query.source.name, 'toArray() starts over by itself');
    const opened = openUnion(read, pipeline, tries > 1, label);
    for (;;) {
      const batch = await opened.feed.next();
      const isLast = opened.feed.isSpent;
      if (!hasGiven || !opened.isMaterialized) await confirm(read, opened);
      if (!isLast) opened.feed.prefetch();
      hasGiven = true;
      yield batch;
      if (isLast) return;
    }
  });
}

/** The same, for a caller who keeps every document: a change only makes it start over. */
export function aggregateUnionWhole(
  query: Query,
  pipeline: Document[],
  label?: string,
): Promise<Document[]> {
  return query.whole(async (read, tries) => {
    const opened = openUnion(read, pipeline, tries > 1, label);
    const documents = await opened.feed.all();
    await confirm(read, opened);
    return documents;
  });
}
