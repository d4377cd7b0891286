import type { Document } from 'mongodb';
import type { TimeCodec } from '../../model/time-codec.js';
import type { Member } from '../../series/members.js';
import type { Command, UnionWork } from './commands.js';
import type { FindSpec } from './options.js';
import type { KeyedProjection } from './projection.js';
import type { TimeOrder } from './time-order.js';

export interface IndexedFields {
  paths: string[];
  isUnique: boolean;
}

interface Indexed {
  /** Those of the live collection, where the plan depends on them. They bear only on speed. */
  indexed?: IndexedFields[];
}

export interface FindRequest extends FindSpec, Indexed {
  kind: 'find';
  /** The caller keeps every document, so they need not be streamed. */
  buffered?: boolean;
  /** Rules out a merge on the client. */
  onServer?: boolean;
  /** A sort with a limit may be done by each collection apart, and so be given stored results. */
  maySplit?: boolean;
  /** A sort on the server is given only keys, as the documents are too large to gather. */
  sortsKeys?: boolean;
  /** As in a PipelineRequest. */
  inParts?: boolean;
  /** An index finds its few matches at once, and their order does not matter. */
  byKey?: boolean;
  /** The likeliest collection has had no match. */
  triedLikeliest?: boolean;
  /** On resuming: the time field by which the documents already returned are known. */
  keyedBy?: TimeCodec;
  /** On resuming: the ids of the members that have been read to the end. */
  finished?: ReadonlySet<string>;
}

export interface CountRequest extends FindSpec, Indexed {
  kind: 'count';
}

export interface PipelineRequest extends Indexed {
  /** A `union` is never split into a grouping for each collection. */
  kind: 'aggregate' | 'union';
  pipeline: Document[];
  buffered?: boolean;
  /** A field in which each document gets the id of its collection. */
  label?: string;
  /** With exports: the input of its sort or its `$facet` is too large for one command. */
  inParts?: boolean;
  /** With exports: its sums of doubles are kept in parts that add up exactly. */
  splitsSums?: boolean;
}

export type ReadRequest =
  | FindRequest
  | PipelineRequest
  | CountRequest
  | { kind: 'distinct'; key: string; filter: Document }
  | { kind: 'estimatedCount' };

interface Plan {
  /** In the order of their results. */
  commands: Command[];
  /** How to read each document's `_id` and time, where the cursor can resume. */
  keys?: KeyedProjection;
  /** It reads every member, and is so quick that the layout is best checked afterwards. */
  asksAll?: boolean;
  /** What to run instead, if the data turns out not to suit this plan. */
  fallback?: ReadRequest;
  /** If present, the plan gives only keys, and each batch is fetched again with this projection. */
  lookUp?: { filter: Document; keys: KeyedProjection };
}

/** The results of the commands, one after another. */
export interface ConcatenatePlan extends Plan {
  kind: 'concatenate';
  /** All commands run side by side, and nothing is returned before the last has ended. */
  buffered: boolean;
  limit?: number;
}

/** The first document that any command gives. If there is none, any `fallback` runs. */
export interface FirstPlan extends Plan {
  kind: 'first';
}

/** One sorted find for each collection, merged on the client. An archive is opened only if reached. */
export interface MergePlan extends Plan {
  kind: 'merge';
  order: TimeOrder;
  keys: KeyedProjection;
  limit?: number;
  batchSize: number;
  /** If present, fenced archives may be read several at a time by this union, in place of their finds. */
  bundle?: UnionWork & { filter: Document };
}

/** Each command gives a partial result, and those are then combined. */
export interface GroupPlan extends Plan {
  kind: 'group';
  /** What the commands give: the rows of an aggregation, or the reply to `distinct`. */
  partials: 'rows' | 'values';
  /** Stages that the server runs on the partial results. Without them, their `n` is added up. */
  combine?: Document[];
  /** The paths of the rows' sums. */
  sums?: string[][];
  /** Stages that give a document if those sums do not add up to what the values would. */
  checkSums?: Document[];
  /** With exports, which give rows for each block: stages that merge rows, and may be repeated. */
  fold?: Document[];
  /** What to run if that check fails, in place of `fallback`. */
  withExactSums?: ReadRequest;
  /** Exports that add the count in their manifest. */
  counted?: Member[];
}

/** One aggregation over a union of the collections. */
export interface UnionPlan extends Plan {
  kind: 'union';
  buffered?: boolean;
}

/** In place of a union: the client fetches each collection's part, and sends it all back. */
export interface GatherPlan extends Plan {
  kind: 'gather';
  /** Stages that the server runs on all the parts. */
  combine: Document[];
  /** The members that those stages read. */
  byName?: Member[];
  /** For each command, the whole pipeline on its collection, for a large input that is all there. */
  alone: Command[];
  /** Each part is in order, so `combine` merges them a few rows at a time, given as `{ rows }`. */
  isSorted?: boolean;
  /** With exports: the stages that put their rows in order, and those for the rows once merged. */
  merged?: { sort: Document[]; finish: Document[] };
  limit?: number;
  /** Nothing is returned before the end, so that a change only makes it start over. */
  buffered?: boolean;
}

/** The client fetches what the exports give, and sends it with the pipeline on the collections. */
export interface CollectPlan extends Plan {
  kind: 'collect';
  /** Stages that leave out rows that `combine` has no use for, and may be repeated. */
  fold?: Document[];
  combine: Document[];
  /** The members that `combine` reads. */
  byName: Member[];
  /** For a pipeline that reads the series again: what it may find in the exports. */
  joined?: Command[];
  buffered?: boolean;
}

/** Each facet is a query of its own. */
export interface FacetPlan extends Plan {
  kind: 'facet';
  facets: [name: string, pipeline: Document[]][];
  /** Stages for the one document that has their results. */
  combine: Document[];
}

export type PipelinePlan = UnionPlan | GatherPlan | ConcatenatePlan;
export type ReadPlan = FirstPlan | PipelinePlan | MergePlan | GroupPlan | CollectPlan | FacetPlan;
