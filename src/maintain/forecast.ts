import { DAY_MS } from '../model/period.js';
import type { RotateConfig, SeriesConfig, TtlConfig } from '../config/schema.js';
import type { Series } from '../series/series.js';
import type { Size } from '../series/stats.js';
import { dailyGrowth, totalOf, type Part } from './growth.js';
import type { CollectionStatus, Forecast, SeriesStatus } from './report.js';

/* Where a series levels off if documents keep coming at their recent rate. */

/** The rate is taken from the live period and this many before it. */
const RECENT_PERIODS = { day: 7, week: 4, month: 3, year: 1 };
const PERIOD_DAYS = { day: 1, week: 7, month: 365.25 / 12, year: 365.25 };
/** Less says little, as traffic differs by the hour and by the day of the week. */
const LEAST_DAYS = 6;
/** Below this, the size on disk is mostly what empty collections take. */
const LEAST_BYTES_FOR_DISK = 2 ** 24;
const CENTURY_DAYS = 36_525;

type Facts = Pick<SeriesStatus, 'collections' | 'exports' | 'ttl'>;

function times({ documents, bytes }: Size, factor: number): Size {
  return { documents: Math.round(documents * factor), bytes: Math.round(bytes * factor) };
}

/** The size of so many days' documents, and when the series will first have that many. */
function levelling(
  perDay: Size,
  days: number,
  collections: CollectionStatus[],
  now: number,
): Pick<Forecast, 'peak' | 'reachedAt'> {
  const peak = times(perDay, days);
  const { bytes } = totalOf(collections);
  const disk = collections.reduce((sum, { diskBytes }) => sum + diskBytes, 0);
  const daysLeft = (peak.bytes - bytes) / perDay.bytes;
  const isAhead = daysLeft > days / 20 && daysLeft < CENTURY_DAYS;
  return {
    peak:
      bytes < LEAST_BYTES_FOR_DISK
        ? peak
        : { ...peak, diskBytes: Math.round((peak.bytes * disk) / bytes) },
    ...(isAhead && { reachedAt: new Date(now + daysLeft * DAY_MS) }),
  };
}

async function forecastRotation(
  series: Series<RotateConfig>,
  { collections, exports = [] }: Facts,
  now: number,
): Promise<Forecast | undefined> {
  const { calendar, config } = series;
  const { period, retention, exportTo, maxSize: largestLive = Infinity } = config;
  const periodDays = PERIOD_DAYS[period];
  // Before the window there may be held periods, with gaps between them.
  const reach = Math.min(RECENT_PERIODS[period], retention?.periods ?? Infinity);
  const since = calendar.shift(calendar.at(now), -reach).start;
  const parts: Part[] = [
    ...collections.filter(({ role }) => role !== 'unfiled'),
    ...exports.filter(({ inDatabase, bytes }) => !inDatabase && bytes !== undefined),
  ];
  const leastDays = Math.min(LEAST_DAYS, 0.9 * periodDays * (reach || 1));
  const perDay = await dailyGrowth(series, parts, { since, now, leastDays });
  if (!perDay) return undefined;
  const growth = { perDay: times(perDay, 1), perPeriod: times(perDay, periodDays) };

  // A series is largest just before a rotation, with a full live period beside those it keeps.
  const byPeriods = ((retention?.periods ?? Infinity) + 1) * periodDays;
  // The live collection is never dropped, whatever its size.
  const liveDays = Math.min(periodDays, largestLive / perDay.bytes);
  const bySize = Math.max(liveDays, (retention?.maxSize ?? Infinity) / perDay.bytes);
  const days = Math.min(byPeriods, bySize);
  if (days === Infinity) return growth;
  // `keepPeriods` counts back from the present too, so it covers archives that have no export yet.
  const exportDays = Math.max(0, ((exportTo?.keepPeriods ?? NaN) + 1) * periodDays - days);
  return {
    ...growth,
    limit: bySize < byPeriods ? 'maxSize' : 'periods',
    days: Math.round(days * 10) / 10,
    ...levelling(perDay, days, collections, now),
    ...(exportDays >= 0 && { exports: times(perDay, exportDays) }),
  };
}

async function forecastTtl(
  series: Series<TtlConfig>,
  { collections, ttl }: Facts,
  now: number,
): Promise<Forecast | undefined> {
  const days = (series.config.expireAfter * 1000) / DAY_MS;
  // Documents with no time never expire, so a collection with many of them has no level.
  if (ttl!.undated > totalOf(collections).documents / 100) return undefined;
  const perDay = await dailyGrowth(series, collections, {
    since: now - Math.min(days, 90) * DAY_MS,
    now,
    leastDays: Math.min(LEAST_DAYS, 0.9 * days),
  });
  if (!perDay) return undefined;
  const level = levelling(perDay, days, collections, now);
  return { perDay: times(perDay, 1), limit: 'expireAfter', days, ...level };
}

/** A capped collection states its size, and that of `keepLast` depends on how many keys will come. */
export async function forecast(
  series: Series<SeriesConfig>,
  facts: Facts,
  now: number,
): Promise<Forecast | undefined> {
  const { config } = series;
  if (config.policy === 'rotate') return forecastRotation({ ...series, config }, facts, now);
  return config.policy === 'ttl' ? forecastTtl({ ...series, config }, facts, now) : undefined;
}
