import type { Document } from 'mongodb';
import type { Period } from '../../model/period.js';
import type { Archive, Member } from '../../series/members.js';
import type { Series } from '../../series/series.js';
import { tallyByPeriod, type PeriodTally } from '../../series/stats.js';

/*
 * Strays are wrongly dated documents: a handful in a period that the series was not really written in.
 * Each such period would otherwise get a collection, and count towards a pause.
 */

/** A period with more documents than this is a real one. */
const HANDFUL = 10;
/** Up to this many periods of strays get archives like any others. */
const FEW_PERIODS = 3;
/** Beside a period with this many documents, a handful is not the same traffic. */
const BUSY = 1000;
const YEAR_MS = 365 * 86_400_000;

/** Groups periods that follow each other, with at most one missing in between. */
function runsOf<T extends { period: Period }>(items: T[]): T[][] {
  const runs: T[][] = [];
  for (const item of items.toSorted((a, b) => a.period.start - b.period.start)) {
    const { start, end } = item.period;
    const last = runs.at(-1)?.at(-1);
    if (last && start - last.period.end < 1.5 * (end - start)) runs.at(-1)!.push(item);
    else runs.push([item]);
  }
  return runs;
}

/** Over three months or years in a row, or a year of days or weeks. */
function isLong(run: PeriodTally[]): boolean {
  const [first, last] = [run[0]!.period, run.at(-1)!.period];
  return run.length > FEW_PERIODS && (first.unit === 'month' || last.end - first.start >= YEAR_MS);
}

/**
 * The periods, oldest first, whose documents are to be kept together and not in an archive each.
 * A run is real history if it is long, or leads up to `quiet`: the period of the archive that
 * the documents are in, where that has little more than they do.
 */
export function scatteredPeriods(tallies: PeriodTally[], quiet?: Period): Period[] {
  const own = quiet ? [{ period: quiet, documents: Infinity }] : [];
  const strays = runsOf([...tallies, ...own])
    .filter((run) => !run.includes(own[0]!) && !isLong(run))
    .flatMap((run) => run.filter(({ documents }) => documents <= HANDFUL));
  return strays.length > FEW_PERIODS ? strays.map(({ period }) => period) : [];
}

/** The same for the documents of closed periods that `filter` matches in a collection. */
export async function readScattered(
  series: Series,
  source: Member,
  filter: Document,
  closedUntil: number,
): Promise<Period[]> {
  const { db, time } = series;
  const all = await tallyByPeriod(db, series, source.name, filter);
  const tallies = all.filter(({ period }) => period.end <= closedUntil);
  if (source.role !== 'archive' || tallies.length <= FEW_PERIODS) return scatteredPeriods(tallies);
  const own = await db
    .collection(source.name)
    .countDocuments(time.inside(source.period), { limit: BUSY });
  return scatteredPeriods(tallies, own < BUSY ? source.period : undefined);
}

/** Leaves out the archives that hold a handful of documents, and have no other period near them. */
export function withoutLoneStrays<A extends Pick<Archive, 'period'> & { ownDocuments?: number }>(
  dropped: A[],
  all: Pick<Archive, 'period'>[],
): A[] {
  const lone = runsOf([...dropped, ...all])
    .filter((run) => run[0]!.period.key === run.at(-1)!.period.key)
    .map((run) => run[0]!.period.key);
  return dropped.filter(
    ({ period, ownDocuments = Infinity }) => ownDocuments > HANDFUL || !lone.includes(period.key),
  );
}
