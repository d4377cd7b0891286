import { readExportRecords } from '../../export/records.js';
import { isSameUuid } from '../../mongo/database.js';
import type { Index } from '../../mongo/indexes.js';
import { serverTime } from '../../mongo/server.js';
import type { LayoutSource } from '../../query/run/layout.js';
import { hasHeldDocuments, holdName, RESTORED } from '../../series/holds.js';
import type { Archive, Member } from '../../series/members.js';
import { readRepairedState } from '../../series/state-backup.js';
import { states, type SeriesState } from '../../series/state.js';
import { isSuspended, suspendedSeconds } from '../../series/ttl.js';
import type { Listed } from './catalog.js';

/** What the holds allow a new TTL index to do in one collection. */
export type Expiry = 'runs' | 'suspended' | 'left out';

export function hasTtl({ expireAfterSeconds }: Index): boolean {
  return typeof expireAfterSeconds === 'number' && expireAfterSeconds >= 0;
}

/** A restore by release 0.1.0 is known only by its hold. */
async function isRestored(
  source: LayoutSource,
  archive: Archive,
  { holds = [] }: SeriesState,
): Promise<boolean> {
  const { key } = archive.period;
  if (holds.some((hold) => hold.period === key && holdName(hold) === RESTORED)) return true;
  const records = await readExportRecords(source, key);
  return records.some((record) => record.restored && isSameUuid(record.source, archive.uuid));
}

export async function allowedExpiry(source: LayoutSource, member: Member): Promise<Expiry> {
  const { db } = source;
  const state = await readRepairedState(source);
  if (member.role === 'archive' && (await isRestored(source, member, state))) return 'left out';
  if (!state.holds?.length) return 'runs';
  const now = await serverTime(db);
  const series = { db, ...(await source.shape()) };
  return (await hasHeldDocuments(series, member, state, now)) ? 'suspended' : 'runs';
}

export function withExpiry(index: Index, expiry: Expiry): Index {
  if (expiry === 'runs' || !hasTtl(index)) return index;
  const { expireAfterSeconds, ...rest } = index;
  return expiry === 'left out'
    ? rest
    : { ...rest, expireAfterSeconds: suspendedSeconds(index.name) };
}

/** Leaves the expiries where the release of the hold looks for them. */
export async function recordSuspended(
  { db, name }: LayoutSource,
  { uuid }: Member,
  indexes: Index[],
): Promise<void> {
  const entries = indexes
    .filter(hasTtl)
    .map((index) => ({ collection: uuid, index: index.name, seconds: index.expireAfterSeconds }));
  await states(db).updateOne({ _id: name }, { $push: { suspendedTtl: { $each: entries } } });
}

/** An index that is made again under the same name must not get the old one's expiry back. */
export async function forgetSuspended(
  { db, name }: LayoutSource,
  dropped: Listed[],
): Promise<void> {
  const $or = dropped
    .filter(({ index }) => isSuspended(index))
    .map(({ member, index }) => ({ collection: member.uuid, index: index.name }));
  if ($or.length > 0)
    await states(db).updateOne({ _id: name }, { $pull: { suspendedTtl: { $or } } });
}
