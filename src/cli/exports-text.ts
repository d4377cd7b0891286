import type { ExportStatus, SeriesStatus } from '../maintain/report.js';
import { rangeKey } from '../model/period.js';
import { formatNumber, formatSize } from '../text.js';
import { style } from './output.js';
import { formatTime, sumOf } from './report-text.js';
import { tableLines } from './table.js';

/** With more periods than this, the unremarkable ones of each year share a row. */
const MOST_ROWS = 15;

function remark(
  { missing, unreadable, held, inDatabase, expiresAt }: ExportStatus,
  now: Date,
): string {
  return [
    missing && style('red', 'missing'),
    unreadable && style('red', 'unreadable'),
    held
      ? style('magenta', 'held')
      : expiresAt && expiresAt <= now && style('yellow', 'due to expire'),
    inDatabase && 'also in the database',
  ]
    .filter(Boolean)
    .join(', ');
}

/** The table of exported periods. */
export function exportLines({ exports = [], now, timezone }: SeriesStatus): string[] {
  if (exports.length === 0) return [];
  const periodsIn = (some: ExportStatus[]): number =>
    new Set(some.map(({ period }) => period)).size;
  const isFolded = periodsIn(exports) > MOST_ROWS;
  const groupOf = (one: ExportStatus): string =>
    (isFolded ? one.period.slice(0, 4) : one.period) + remark(one, now!);
  const groups: ExportStatus[][] = [];
  for (const one of exports) {
    const last = groups.at(-1);
    if (last && groupOf(last[0]!) === groupOf(one)) last.push(one);
    else groups.push([one]);
  }

  function sums(some: ExportStatus[]): string[] {
    const size = some.some(({ bytes }) => bytes !== undefined)
      ? formatSize(sumOf(some, 'bytes'))
      : '';
    return [
      ...(isFolded ? [formatNumber(periodsIn(some))] : []),
      formatNumber(sumOf(some, 'documents')),
      size,
    ];
  }
  function expiry(some: ExportStatus[]): string {
    if (some[0]!.held) return '';
    const days = some
      .map(({ expiresAt }) => (expiresAt ? formatTime(expiresAt, timezone) : 'never'))
      .sort();
    return days[0] === days.at(-1) ? days[0]! : `${days[0]} to ${days.at(-1)}`;
  }
  const rows = groups.map((some) => [
    rangeKey(some.map(({ period }) => ({ key: period }))),
    ...sums(some),
    expiry(some),
    remark(some[0]!, now!),
  ]);
  if (rows.length > 1)
    rows.push([...['total', ...sums(exports)].map((cell) => style('bold', cell)), '', '']);
  const headings = [
    'EXPORTED',
    ...(isFolded ? ['PERIODS'] : []),
    'DOCUMENTS',
    'SIZE',
    'EXPIRES',
    '',
  ];
  return tableLines(headings, rows, isFolded ? [1, 2, 3] : [1, 2]);
}
