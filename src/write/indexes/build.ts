import { hasCode, isRejection, tolerate } from '../../mongo/errors.js';
import { findIndex, type Index } from '../../mongo/indexes.js';
import { freePosition, isStandIn, nameOnly, permissive, standIn } from '../../mongo/stand-ins.js';
import { collationFor } from '../../query/plan/layout.js';
import type { LoadedLayout } from '../../query/run/layout.js';
import { listIndexes } from '../../series/definition.js';
import type { Member } from '../../series/members.js';
import type { IndexCall } from './call.js';
import { allowedExpiry, hasTtl, recordSuspended, withExpiry } from './expiry.js';

/** Building indexes on one collection of a series. */
export interface Build {
  call: IndexCall;
  layout: LoadedLayout;
  member: Member;
  /** The indexes that the series had before the call. */
  series: Index[];
  /** Those that the call asks for. */
  wanted: Index[];
}

export function isConflict(error: unknown): boolean {
  return hasCode(error, 'IndexOptionsConflict', 'IndexKeySpecsConflict');
}

/** An index with no collation gets its collection's, which may not be the series'. */
export function withCollation(index: Index, layout: LoadedLayout, member: Member): Index {
  const collation = index.collation ?? collationFor(layout, member);
  return collation ? { ...index, collation } : index;
}

/** A part that was made to take any document shows it by indexes that refuse less than the series' do. */
function isLenient({ member, series }: Build, stored: Index[]): boolean {
  const isRelaxed = ({ name, key, unique }: Index): boolean =>
    !unique &&
    series.some(
      (own) =>
        own.unique &&
        own.name === name &&
        String(Object.keys(own.key)) === String(Object.keys(key)),
    );
  return (
    member.role === 'unfiled' ||
    (member.role === 'archive' &&
      stored.some((index) => isStandIn(index) || (member.part > 1 && isRelaxed(index))))
  );
}

/** An index that is in the way on a closed collection is one that the series no longer has, and is replaced. */
async function buildReplacing(build: Build, indexes: Index[], lenient: boolean): Promise<void> {
  const { call, layout, member, series, wanted } = build;
  try {
    await call.build(member, indexes, layout);
  } catch (error) {
    const isCurable = isConflict(error) ? member.role !== 'live' : lenient && isRejection(error);
    if (!isCurable) throw error;
    if (indexes.length > 1) {
      for (const index of indexes) await buildReplacing(build, [index], lenient);
      return;
    }
    const index = indexes[0]!;
    const stored = await listIndexes(call.source.db, member.name);
    if (!isConflict(error))
      return buildReplacing(build, [standIn(index, freePosition(stored))], false);
    const rival = stored.find(({ name }) => name === index.name) ?? findIndex(stored, index);
    if (!rival) throw error;
    // Without `unique`, it may be the same as another index of the series.
    if (rival.name !== index.name && [...series, ...wanted].some(({ name }) => name === rival.name))
      return buildReplacing(build, [nameOnly(index, freePosition(stored))], false);
    await call.drop(member.name, rival.name).catch(tolerate('IndexNotFound'));
    await buildReplacing(build, indexes, lenient);
  }
}

/** Builds them so that a part that takes any document still does, and nothing that is held expires. */
export async function buildOn(build: Build, asked: Index[]): Promise<void> {
  const { call, layout, member } = build;
  const { source } = call;
  const indexes = asked.map((index) => withCollation(index, layout, member));
  const stored = await listIndexes(source.db, member.name);
  if (isLenient(build, stored)) {
    for (const index of indexes.map(permissive)) {
      const takesAll = stored.some(isStandIn);
      stored.push(takesAll ? standIn(index, freePosition(stored)) : index);
      await buildReplacing(build, stored.slice(-1), true);
    }
    return;
  }

  const expiring = indexes.filter(hasTtl);
  const expiry = expiring.length > 0 ? await allowedExpiry(source, member) : 'runs';
  if (expiry === 'suspended') await recordSuspended(source, member, expiring);
  await buildReplacing(
    build,
    indexes.map((index) => withExpiry(index, expiry)),
    false,
  );
  // A pass that saw no suspended index yet may have cleared the record.
  if (expiry === 'suspended') return recordSuspended(source, member, expiring);
  if (expiring.length === 0 || expiry === (await allowedExpiry(source, member))) return;
  // A hold was placed during the build.
  for (const { name } of expiring) await call.drop(member.name, name);
  await buildOn(build, expiring);
}
