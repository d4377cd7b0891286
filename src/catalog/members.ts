import type { CollectionInfo, Db, Document, UUID } from 'mongodb';
import { parseName, type MemberName } from '../calendar/names.js';
import type { Calendar, Range } from '../calendar/period.js';
import type { TimeField } from '../calendar/time-field.js';
import { RotateError } from '../errors.js';
import type { CollectionRef } from './database.js';
import { readExact } from './exact.js';
import { trustedFence } from './fence.js';

/** All that it takes to tell a series' collections from the rest. */
export interface SeriesShape {
  name: string;
  calendar: Calendar;
  time: TimeField;
}

export interface ListedCollection extends CollectionRef {
  options: Document;
}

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

export function namePattern(series: string): string {
  return `^${series.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}(-\\d{4}|-unfiled|$)`;
}

export async function listCollections(db: Db, filter: Document): Promise<CollectionInfo[]> {
  const cursor = db.listCollections(filter, { nameOnly: false, raw: true });
  return (await readExact(cursor)) as CollectionInfo[];
}

function toListed({ name, options = {}, info }: CollectionInfo): ListedCollection {
  return { name, uuid: info?.uuid as UUID, options };
}

function refuseSpecial({ name, type, options }: CollectionInfo): void {
  const reason =
    type === 'view'
      ? 'a view, which holds no documents of its own. Name the collection behind it'
      : type === 'timeseries'
        ? 'a time-series collection, which MongoDB cannot rename. Use its own expireAfterSeconds'
        : options?.encryptedFields &&
          'encrypted with Queryable Encryption, whose metadata cannot be rotated';
  if (reason) throw new RotateError('UNSUPPORTED', `"${name}" is ${reason}.`);
}

export async function findCollection(db: Db, name: string): Promise<ListedCollection | undefined> {
  const [info] = await listCollections(db, { name });
  if (info) refuseSpecial(info);
  return info && toListed(info);
}

/** For a collection that was there a moment ago. */
export async function requireCollection(db: Db, name: string): Promise<ListedCollection> {
  const collection = await findCollection(db, name);
  if (collection) return collection;
  throw new RotateError('LAYOUT_CHANGED', `"${name}" was renamed or dropped meanwhile. Try again.`);
}

export function toMembers(shape: SeriesShape, listing: CollectionInfo[]): Members {
  const members = listing.flatMap((info): Member[] => {
    const parsed = parseName(shape.name, info.name, shape.calendar);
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

export async function listMembers(db: Db, shape: SeriesShape): Promise<Members> {
  return toMembers(shape, await listCollections(db, { name: { $regex: namePattern(shape.name) } }));
}
