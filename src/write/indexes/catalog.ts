import type { Document } from 'mongodb';
import { RotateError } from '../../errors.js';
import { retryOnLayoutChange } from '../../mongo/errors.js';
import { isOwnIndex, type Index } from '../../mongo/indexes.js';
import { liveIn } from '../../query/plan/layout.js';
import type { LayoutSource, LoadedLayout } from '../../query/run/layout.js';
import { listIndexes } from '../../series/definition.js';
import { ancestorOf } from '../../series/desired-definition.js';
import type { Member } from '../../series/members.js';
import { readRepairedState } from '../../series/state-backup.js';
import type { SeriesState } from '../../series/state.js';

/** A series' collections, sorted by their part in its indexes. */
export interface Catalog {
  state: SeriesState;
  layout: LoadedLayout;
  /** Those that new collections take their indexes from: the live one, and an archive that it has yet to match. */
  models: Member[];
  /** All the rest, newest first. */
  others: Member[];
}

export async function readCatalog(source: LayoutSource): Promise<Catalog> {
  // The state comes first: a rotation that it misses then shows as its live collection among the archives.
  const state = await readRepairedState(source);
  const layout = await source.load();
  const live = liveIn(layout);
  const archives = layout.members.filter((member) => member.role === 'archive');
  const models = [live, ancestorOf({ live, archives }, state)].filter((one) => one !== undefined);
  const others = layout.members.filter((member) => !models.includes(member)).reverse();
  return { state, layout, models, others };
}

/** One of the series' indexes, and the collection that it was found on. */
export interface Listed {
  index: Index;
  member: Member;
}

/** The application's indexes, which are those that the next live collection would get. */
export function readSeriesIndexes(
  source: LayoutSource,
  list: (name: string) => Promise<Document[]> = (name) => listIndexes(source.db, name),
): Promise<Catalog & { listed: Listed[] }> {
  return retryOnLayoutChange(async () => {
    const catalog = await readCatalog(source);
    const listed = new Map<string, Listed>();
    for (const member of catalog.models) {
      for (const index of (await list(member.name)) as Index[])
        if (!isOwnIndex(index) && !listed.has(index.name))
          listed.set(index.name, { index, member });
    }
    if (await source.stillNamed(catalog.models, catalog.layout))
      return { ...catalog, listed: [...listed.values()] };
    throw keptChanging(source.name);
  }, 50);
}

export function keptChanging(series: string): RotateError {
  return new RotateError(
    'LAYOUT_CHANGED',
    `The collections of "${series}" kept changing during this call. Try again.`,
  );
}
