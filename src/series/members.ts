import type { CollectionInfo } from 'mongodb';
import type { MemberName } from '../model/naming.js';
import type { Range } from '../model/period.js';
import {
  listCollections,
  refuseSpecial,
  toListed,
  type ListedCollection,
} from '../mongo/collections.js';
import { trustedFence } from './fence.js';
import type { SeriesId, SeriesShape } from './series.js';

export type Member = ListedCollection & MemberName & { id: string; fence?: Range };
export type Archive = Extract<Member, { role: 'archive' }>;

export interface Members {
  /** Archives from oldest to newest, then the unfiled, then the live collection. */
  all: Member[];
  live?: Member;
  archives: Archive[];
  unfiled: Member[];
  /** Every name in use that an archive could be given, members or not. */
  taken: Set<string>;
}

/** Whether an archive has a trusted fence with just these bounds. */
export function isFencedAt({ fence }: Archive, { start, end }: Range): boolean {
  return fence?.start === start && fence.end === end;
}

export function toMembers(shape: SeriesShape, listing: CollectionInfo[]): Members {
  const members = listing.flatMap((info): Member[] => {
    const parsed = shape.naming.parse(info.name);
    if (parsed?.role === 'live') refuseSpecial(info);
    if (!parsed || info.type !== 'collection') return [];
    const listed = toListed(info);
    const fence = parsed.role === 'archive' ? trustedFence(listed.options, shape.time) : undefined;
    return [{ ...listed, ...parsed, id: listed.uuid.toString('hex'), fence }];
  });
  const live = members.find(({ role }) => role === 'live');
  const unfiled = members
    .filter((member) => member.role === 'unfiled')
    .sort((a, b) => a.part - b.part);
  const archives = members
    .filter((member) => member.role === 'archive')
    .sort(
      (a, b) => a.period.start - b.period.start || a.part - b.part || +b.expiring - +a.expiring,
    );
  return {
    all: [...archives, ...unfiled, ...(live ? [live] : [])],
    live,
    archives,
    unfiled,
    taken: new Set(listing.map(({ name }) => name)),
  };
}

export async function listMembers(shape: SeriesId & SeriesShape): Promise<Members> {
  return toMembers(shape, await listCollections(shape.db, shape.naming.filter));
}
