import type { BSONSerializeOptions, Document } from 'mongodb';
import type { Range } from '../../model/period.js';
import { isEqual } from '../../mongo/bson.js';
import { collationOf } from '../../series/definition.js';
import { type Archive, type Member } from '../../series/members.js';
import type { SeriesShape } from '../../series/series.js';
import type { ReadOptions } from './options.js';

/** An export, which is planned for as an archive is. */
export type ExportMember = Archive & {
  /** In order. Each document has a single time within one of them. Absent if that is not known. */
  spans?: Range[];
};

/** The collections that a series has at one moment. */
export interface Layout {
  shape: SeriesShape;
  members: Member[];
  /** With `includeExports`: those whose documents are in none of the members, oldest first. */
  exports?: ExportMember[];
  /** The period that the live collection was recorded for. */
  livePeriod?: Range;
  isSharded: boolean;
  /** The default for every query: that of the live collection. */
  collation: Document;
  appendOnly: boolean;
  /** The client has `serverApi.strict`, so no command can name a collection by UUID. */
  isStrict?: boolean;
  inTransaction?: boolean;
  /** Before 8.0, a transaction cannot look documents up in a sharded collection. */
  refusesJoins?: boolean;
}

/** All that a plan depends on, besides the request. */
export interface PlanContext {
  layout: Layout;
  options: ReadOptions;
  /** How commands are serialized. */
  bson?: BSONSerializeOptions;
  /** Stored results describe the latest data, so a snapshot read cannot use them. */
  atSnapshot?: boolean;
  /** Rotations keep interrupting, so a union should read the live collection first. */
  liveFirst?: boolean;
}

export function liveIn({ members }: Layout): Member | undefined {
  return members.at(-1)?.role === 'live' ? members.at(-1) : undefined;
}

/** Whether the query compares strings otherwise than by their bytes. */
export function hasCollation(options: ReadOptions, layout: Layout): boolean {
  return (options.collation ?? layout.collation).locale !== 'simple';
}

/** The collation to send, where a collection's own is not the series'. */
export function collationFor({ collation }: Layout, member?: Member): Document | undefined {
  if (!member?.options.collation) return collation.locale === 'simple' ? undefined : collation;
  return isEqual(collationOf(member.options), collation) ? undefined : collation;
}

/** Equal for layouts with the same collections, under the same names and fences. */
export function describeMembers({ members }: Layout): string {
  return JSON.stringify(members.map(({ name, id, fence }) => [name, id, fence]));
}
