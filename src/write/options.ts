import type { Document, FindOneAndUpdateOptions, Hint, Sort, BulkWriteOptions } from 'mongodb';

export interface HoldOptions {
  /** Delete from held periods too. That goes in the history. */
  overrideHolds?: boolean;
}

/** The driver's options for any write, with this package's own. */
export type WriteOptions = Omit<FindOneAndUpdateOptions, 'hint'> &
  BulkWriteOptions &
  HoldOptions & { hint?: Hint; signal?: AbortSignal };

/** One update, replacement or delete, in the terms of the server's write commands. */
export interface Statement extends Pick<
  WriteOptions,
  'arrayFilters' | 'collation' | 'hint' | 'upsert'
> {
  q: Document;
  /** Absent for a delete. */
  u?: Document | Document[];
  multi?: boolean;
  sort?: Sort;
  /** Makes it a `findAndModify`, with these fields. */
  returning?: { new: boolean; fields?: Document };
  /** When its look for duplicates stops being good. */
  deadline?: Date;
}
