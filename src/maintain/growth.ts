import { DAY_MS, type Range } from '../model/period.js';
import type { AnySeries } from '../series/series.js';
import { edgeTime, timeSpan, type Size } from '../series/stats.js';
import type { CollectionStatus } from './report.js';

const LEAST_DOCUMENTS = 100;
const MOST_STRAYS = 1000;

/** A collection, or an export, which has no `role`. */
export type Part = Pick<CollectionStatus, 'name' | 'documents' | 'oldest' | 'newest'> &
  Partial<Pick<CollectionStatus, 'role' | 'bytes'>>;

export function totalOf(parts: Part[]): Size {
  return {
    documents: parts.reduce((sum, { documents }) => sum + documents, 0),
    bytes: parts.reduce((sum, { bytes = 0 }) => sum + bytes, 0),
  };
}

function without(part: Part, count: number): Part {
  const documents = Math.max(0, part.documents - count);
  return { ...part, documents, bytes: (part.bytes! * documents) / (part.documents || 1) };
}

/** An adopted collection has years of documents, and any other may have a few from afar. */
async function within({ db, time }: AnySeries, part: Part, window: Range): Promise<Part> {
  if (!part.role || (+part.oldest! >= window.start && +part.newest! < window.end)) return part;
  const outside = await db.collection(part.name).countDocuments(time.outside(window));
  return { ...without(part, outside), ...(await timeSpan(db, part.name, time, window)) };
}

/** A few documents from before the series began must not make it look older, and so slower. */
async function pastStrays({ db, time }: AnySeries, part: Part, window: Range): Promise<Part> {
  const skip = Math.min(MOST_STRAYS, Math.floor(part.documents / 50));
  if (!part.role || skip === 0) return part;
  const instant = await edgeTime(db, part.name, time, window, 1, skip);
  return instant ? { ...without(part, skip), oldest: new Date(instant) } : part;
}

/** A day's growth since `since`. Undefined if the documents are too few, too new or too old to tell. */
export async function dailyGrowth(
  series: AnySeries,
  parts: Part[],
  { since, now, leastDays }: { since: number; now: number; leastDays: number },
): Promise<Size | undefined> {
  if (totalOf(parts).documents < LEAST_DOCUMENTS) return undefined;
  const window = { start: since, end: now + DAY_MS };
  const recent: Part[] = [];
  for (const part of parts.filter(({ newest }) => newest && +newest >= since))
    recent.push(await within(series, part, window));
  const dated = recent.filter(({ oldest }) => oldest).sort((a, b) => +a.oldest! - +b.oldest!);
  // An archive that has nothing but strays would make the series look older than it is.
  const few = totalOf(dated).documents / 100;
  while (dated.length > 1 && dated[0]!.documents < Math.min(few, MOST_STRAYS)) dated.shift();
  if (dated.length === 0) return undefined;
  dated[0] = await pastStrays(series, dated[0]!, window);

  const { documents, bytes } = totalOf(dated);
  const days = (now - +dated[0].oldest!) / DAY_MS;
  const quietDays = (now - Math.max(...dated.map(({ newest }) => +newest!))) / DAY_MS;
  if (days < leastDays || documents < LEAST_DOCUMENTS || quietDays > days / 2) return undefined;
  return { documents: documents / days, bytes: bytes / days };
}
