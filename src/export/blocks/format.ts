import type { Range } from '../../model/period.js';

/*
 * An export's data is a run of gzip members, each of them a block. Its index is one more file:
 * the table, as gzipped JSON, and then the rows of each field's Bloom filters.
 */

export const INDEX_FORMAT = 1;

export interface Block {
  /** Within the data file. */
  offset: number;
  length: number;
  /** Of those compressed bytes. */
  crc32: number;
  count: number;
  /** Absent unless each of its documents has a single time. */
  span?: Range;
}

export interface BlockTable {
  /** What the spans are of. */
  time: { path: string; bsonType: string };
  /** In the order of their filters. */
  fields: { path: string; rows: number }[];
  blocks: Block[];
}

/** What a manifest says of the index. */
export interface IndexSummary {
  format: number;
  tableLength: number;
  tableSha256: string;
}
