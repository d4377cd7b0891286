import type { Range } from '../../model/period.js';
import type { TimeCodec, TimeFormat } from '../../model/time-codec.js';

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

/** The time field that spans were taken from, and how it was read. */
export type TimeField = Pick<TimeCodec, 'path' | 'bsonType' | 'zone'> & { format?: TimeFormat };

/** The times of a whole export. `span` is absent unless each document has a single time. */
export type Times = TimeField & { span?: Range };

/** The series may have had another time field, format or zone when an export was made. */
export function isSameTime(a: TimeField, b: TimeField): boolean {
  const identity = ({ path, bsonType, format, zone }: TimeField): string =>
    JSON.stringify([path, bsonType, format ?? 'date', zone]);
  return identity(a) === identity(b);
}

/** An export's span, if it is known for this time field. An adopted archive's goes beyond its period. */
export function spanFor(times: Times | undefined, time: TimeField): Range | undefined {
  return times && isSameTime(times, time) ? times.span : undefined;
}

export interface BlockTable {
  time: TimeField;
  /** In the order of their filters. */
  fields: { path: string; rows: number }[];
  blocks: Block[];
}

/** What a manifest says of the index. */
export interface IndexSummary {
  format: number;
  tableLength: number;
  tableSha256: string;
  times: Times;
}
