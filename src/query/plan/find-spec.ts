import type { Document } from 'mongodb';
import type { SortOrder } from './options.js';

export interface FindSpec {
  filter: Document;
  sort: SortOrder;
  projection?: Document;
  skip: number;
  /** Infinity for no limit. */
  limit: number;
}

/** Larger batches are no faster, and outlive the young heap, which makes the process grow. */
export const STREAM_BATCH = 1000;
/** As many as fit in a reply. */
export const WHOLE_BATCH = 2 ** 30;

/** The most documents that any one collection need give, as a command's `limit`. */
export function mostNeeded({ skip, limit }: FindSpec): number | undefined {
  return Number.isSafeInteger(skip + limit) ? skip + limit : undefined;
}
