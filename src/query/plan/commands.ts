import type { Document } from 'mongodb';
import type { RawValue } from '../../mongo/raw.js';
import { union, type Branch } from '../../mongo/union.js';
import type { Member } from '../../series/members.js';
import { STATE } from '../../series/state.js';
import { collationFor, type PlanContext } from './layout.js';
import { defined } from './options.js';
import { hasOperator } from './pipeline.js';
import { hintOn, type Target } from './targets.js';
import type { TimeOrder } from './time-order.js';

/** Larger batches are no faster, and outlive the young heap, which makes the process grow. */
export const STREAM_BATCH = 1000;
/** As many as fit in a reply. */
export const LARGEST_BATCH = 2 ** 30;
export const ROW_BATCH = 10_000;

export function batchSizeOf({ options: { batchSize = 0 } }: PlanContext): number {
  return Math.abs(batchSize) || STREAM_BATCH;
}

/** What a command does with an export, a block at a time. */
export interface ExportRead {
  /** By which blocks are chosen. It is also the first of the stages. */
  filter: Document;
  /** For each block by itself. */
  stages: Document[];
  /** Puts what the stages give in time order. */
  order?: TimeOrder;
  /** The last documents come first. */
  isReversed?: boolean;
  /** For each document by itself, once they are in order. */
  finish?: Document[];
  /** The top-level fields that the stages read, if they read no others. */
  fields?: string[];
  /** No more than this many results are needed. */
  limit?: number;
}

export interface Command {
  /** The collections that it reads. */
  members: Member[];
  /** What is sent, before `withOptions`. */
  fields: Document;
  /** Those that it cannot name by UUID. After each reply, they must still have their names. */
  byName?: Member[];
  /** For `getMore`. */
  batchSize?: number;
  /** In a union, the stages that each member runs. */
  branches?: Branch[];
  /** It reads all its input before its first reply, so later changes cannot affect it. */
  isMaterialized?: boolean;
  /** The key under which its result is stored, if it may be. */
  storedAs?: string;
  /** If present, its member is an export, and `fields` only shows what is sent. */
  exported?: ExportRead;
  /** To add to the caller's `let`. */
  variables?: Document;
}

/** The command as it is sent, but for its session, read concern and time limit. */
export function withOptions({ layout, options }: PlanContext, command: Command): Document {
  const [member] = command.exported ? [] : command.members;
  const variables = command.variables ? { ...options.let, ...command.variables } : options.let;
  return defined({
    ...command.fields,
    collectionUUID: layout.isStrict ? undefined : command.fields.collectionUUID,
    collation: options.collation ?? collationFor(layout, member),
    comment: options.comment,
    hint: (member && hintOn(member, options.hint)) || undefined,
    allowDiskUse: command.fields.distinct ? undefined : options.allowDiskUse,
    let: command.fields.distinct ? undefined : variables || undefined,
    ...(command.fields.find && {
      noCursorTimeout:
        (options.timeout === undefined ? options.noCursorTimeout : !options.timeout) || undefined,
      allowPartialResults: options.allowPartialResults || undefined,
    }),
  });
}

/** It fails if the member's name has passed to another collection. */
export function findCommand(
  { member, filter }: Target,
  rest: Document,
  batchSize?: number,
): Command {
  const fields = { find: member.name, collectionUUID: member.uuid, filter, ...rest };
  return { members: [member], fields, batchSize };
}

/** Runs stages on documents that the client holds, so that the server still does all comparing. */
export function aggregateOn(documents: unknown[] | RawValue, stages: Document[]): Document {
  const pipeline = [{ $documents: { $literal: documents } }, ...stages];
  return { aggregate: 1, pipeline, cursor: { batchSize: ROW_BATCH } };
}

/** The same, for stages that may read other collections. */
export function combineCommand(
  { layout }: PlanContext,
  documents: unknown[] | RawValue,
  stages: Document[],
): Command {
  const cursor = { batchSize: ROW_BATCH };
  if (!layout.isSharded || !hasOperator(stages, '$lookup', '$graphLookup', '$unionWith'))
    return { members: [], fields: aggregateOn(documents, stages) };
  // On 6.0, mongos cannot join `$documents` with a collection. A `$facet` makes a document on a shard.
  const pipeline = [
    { $match: { _id: { $in: [] } } },
    { $facet: { all: [{ $limit: 1 }] } },
    { $set: { all: { $literal: documents } } },
    { $unwind: '$all' },
    { $replaceWith: '$all' },
    ...stages,
  ];
  return { members: [], fields: { aggregate: STATE, pipeline, cursor } };
}

export interface UnionWork {
  /** Stages for each collection's matches. */
  each: Document[];
  /** Stages for all that they give. */
  together?: Document[];
  /** A field in which each document gets the id of its collection. */
  label?: string;
  /** Makes it a union even of one collection, by adding an empty branch. */
  forcesUnion?: boolean;
  batchSize: number;
}

export function branchesOf(targets: Target[], each: Document[], label?: string): Branch[] {
  return targets.map(({ member, filter }) => ({
    name: member.name,
    stages: [{ $match: filter }, ...each, ...(label ? [{ $set: { [label]: member.id } }] : [])],
  }));
}

/** One aggregation on all the targets. Only the first can be named by UUID. */
export function unionCommand({ layout }: PlanContext, targets: Target[], work: UnionWork): Command {
  const { each, together = [], label, forcesUnion, batchSize } = work;
  const members = targets.map(({ member }) => member);
  const branches = branchesOf(targets, each, label);
  const name = members[0]?.name ?? layout.shape.name;
  while (branches.length < (forcesUnion && !layout.inTransaction ? 2 : 1))
    branches.push({ name, stages: [{ $match: { _id: { $in: [] } } }] });
  const fields = {
    aggregate: name,
    collectionUUID: members[0]?.uuid,
    pipeline: [...union(branches).stages, ...together],
    cursor: { batchSize },
  };
  return { members, fields, byName: members.slice(1), batchSize, branches };
}
