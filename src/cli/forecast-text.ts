import type { Document } from 'mongodb';
import type { SeriesStatus } from '../maintain/report.js';
import { DAY_MS } from '../model/period.js';
import { formatDuration, formatSize, plural } from '../text.js';
import { formatTime } from './report-text.js';

/** Labels and texts for `status`. */
export function forecastFacts({ forecast, limits, timezone }: SeriesStatus): [string, string][] {
  if (!forecast) return [];
  const { perDay, perPeriod, peak, limit, days, reachedAt, exports } = forecast;
  const { period = 'day', exportTo } = limits as Document;
  const { documents, bytes } = perPeriod ?? perDay;
  const growth = `about ${plural(Number(documents.toPrecision(2)), 'document')} and ${formatSize(bytes)} a ${period}`;
  if (!peak) {
    const year = formatSize(perDay.bytes * 365.25);
    return [
      ['Growth', growth],
      ['Forecast', `never levels off without a retention: ${year} more each year`],
    ];
  }
  const level = [
    `levels off at about ${formatSize(peak.bytes)}`,
    peak.diskBytes && ` (${formatSize(peak.diskBytes)} on disk)`,
    limit === 'maxSize' && `, which holds ${formatDuration(days! * DAY_MS)}`,
    reachedAt && `, around ${formatTime(reachedAt, timezone).slice(0, 10)}`,
  ];
  const facts: [string, string][] = [
    ['Growth', growth],
    ['Forecast', level.filter(Boolean).join('')],
  ];
  if (exports)
    facts.push(['', `exports level off at about ${formatSize(exports.bytes)}, uncompressed`]);
  else if (exportTo) facts.push(['', 'exports never level off without keepPeriods']);
  return facts;
}
