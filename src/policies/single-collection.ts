import type { Attention, Request } from '../maintain/job.js';
import type { Mendable } from '../maintain/plan-mend.js';
import { findCollection } from '../mongo/collections.js';
import { readDefinition } from '../series/definition.js';
import type { AnySeries } from '../series/series.js';
import { readState, type SeriesState } from '../series/state.js';
import { readStats, type Stats } from '../series/stats.js';
import { plural } from '../text.js';

/** What every policy for a single collection plans from. */
export interface CollectionFacts {
  now: number;
  state: SeriesState;
  collection?: Mendable & Stats;
}

export async function observeCollection(
  series: AnySeries,
  request: Request,
): Promise<CollectionFacts> {
  const { db, name } = series;
  const [now, state, listed] = await Promise.all([
    request.at ?? series.now(),
    readState(db, name),
    findCollection(db, name),
  ]);
  if (!listed) return { now, state };
  const [definition, stats] = await Promise.all([
    readDefinition(db, series.server, listed),
    readStats(db, name),
  ]);
  return { now, state, collection: { name, uuid: listed.uuid, definition, ...stats } };
}

export function awaitingConfirmation(name: string, change: string, documents: number): Attention {
  return {
    kind: 'paused',
    message: `${change} would delete ${plural(documents, 'document')} of "${name}" at once. Confirm with "mongo-rotate prune --yes".`,
  };
}
