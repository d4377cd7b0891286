import pLimit from 'p-limit';
import type { ScanCache } from '../../../maintain/scan-cache.js';
import { HOUR_MS } from '../../../model/period.js';
import { hasTimeIndex } from '../../../mongo/indexes.js';
import { union, type Branch } from '../../../mongo/union.js';
import { listIndexes } from '../../../series/definition.js';
import type { Archive } from '../../../series/members.js';
import type { Series } from '../../../series/series.js';
import type { SeriesState } from '../../../series/state.js';
import { readStats } from '../../../series/stats.js';

/** Up to this size, reading an archive that has no time index costs next to nothing. */
const SMALL_BYTES = 2 ** 20;

interface FenceFacts {
  /** The ids of the archives that have a document outside their fence. */
  breached: Set<string>;
  /** What to record as the state's `scanned`. */
  scanned: string[];
}

/** Gives the archive's id if it has a document outside its fence. */
export function breachQuery(time: Series['time'], { name, id, fence }: Archive): Branch {
  return {
    name,
    stages: [{ $match: time.beyond(fence!) }, { $limit: 1 }, { $replaceWith: { id } }],
  };
}

/** What made `breachQuery` cheap when the archive was last observed. */
export function whyCheap(scans: ScanCache, { id }: Archive): 'indexed' | 'small' | undefined {
  return (['indexed', 'small'] as const).find((topic) => scans.peek(id, topic) === true);
}

/**
 * A write with bypassDocumentValidation gets past a fence. One command looks for such documents
 * in all the archives, by their time index. A large one without it is read only when its size has changed.
 */
export async function observeFences(
  { db, time }: Series,
  archives: Archive[],
  state: SeriesState,
  scans: ScanCache,
): Promise<FenceFacts> {
  async function stampOf(archive: Archive): Promise<string | undefined> {
    const hour = Math.floor(performance.now() / HOUR_MS);
    if (
      await scans.recall(archive.id, 'indexed', hour, async () =>
        hasTimeIndex(await listIndexes(db, archive.name), time.path),
      )
    )
      return undefined;
    const { documents, bytes } = await readStats(db, archive.name);
    const isSmall = await scans.recall(archive.id, 'small', bytes, () =>
      Promise.resolve(bytes <= SMALL_BYTES),
    );
    return isSmall ? undefined : `${archive.id} ${documents} ${bytes}`;
  }

  const fenced = archives.filter(({ fence }) => fence);
  const stamps = await pLimit(4).map(fenced, stampOf);
  const known = new Set<string | undefined>(state.scanned);
  const branches = fenced
    .filter((_, position) => !known.has(stamps[position]))
    .map((archive) => breachQuery(time, archive));
  const breached = new Set<string>();
  if (branches.length > 0) {
    const { name, stages } = union(branches);
    for await (const { id } of db.collection(name).aggregate(stages)) breached.add(id);
  }
  const scanned = fenced.flatMap(({ id }, position) =>
    breached.has(id) ? [] : (stamps[position] ?? []),
  );
  return { breached, scanned };
}
