import type { Document } from 'mongodb';
import type { CollectionStatus, SeriesStatus } from '../maintain/report.js';
import { Calendar, rangeKey, type Period } from '../model/period.js';
import { formatDuration, formatNumber, formatSize, plural, printable } from '../text.js';
import { bar } from './bar.js';
import { exportLines } from './exports-text.js';
import { forecastFacts } from './forecast-text.js';
import { style } from './output.js';
import { formatTime, sumOf } from './report-text.js';
import { tableLines } from './table.js';

const BAR_WIDTH = 12;

function describePolicy({ policy, timezone, limits }: SeriesStatus): string {
  const { period, retention, exportTo, maxSize, expireAfter, size, max, by, keep, timeField } =
    limits as Document;
  if (policy === 'ttl')
    return `expires documents ${formatDuration(expireAfter * 1000)} after ${timeField}`;
  if (policy === 'capped')
    return `capped at ${formatSize(size)}${max ? ` and ${plural(max, 'document')}` : ''}`;
  if (policy === 'keepLast') return `keeps the newest ${formatNumber(keep)} for each ${by}`;
  const kept = [
    retention?.periods && plural(retention.periods, period),
    retention?.maxSize && `at most ${formatSize(retention.maxSize)}`,
  ];
  const exportsKept = exportTo?.keepPeriods
    ? `, and exports for ${plural(exportTo.keepPeriods, period)}`
    : '';
  return `rotates each ${period} (${timezone})${maxSize ? ` or at ${formatSize(maxSize)}` : ''}, keeps ${kept.filter(Boolean).join(', ') || 'everything'}${exportsKept}`;
}

function collectionLines({ collections, timezone, now, policy }: SeriesStatus): string[] {
  const largest = Math.max(1, ...collections.map(({ bytes }) => bytes));
  const day = (date?: Date): string => (date ? formatTime(date, timezone).replace(/ .*/, '') : '');
  const fate = ({ role, held, dropsAt }: CollectionStatus): string => {
    if (role === 'live') return policy === 'rotate' ? style('green', 'live') : '';
    if (held) return style('magenta', 'held');
    return !dropsAt
      ? ''
      : dropsAt <= now!
        ? style('yellow', 'due to drop')
        : `drops ${day(dropsAt)}`;
  };
  const rows = collections.map((collection) => {
    const { name, documents, bytes, oldest, newest } = collection;
    return [
      printable(name),
      formatNumber(documents),
      formatSize(bytes),
      bar(bytes / largest, BAR_WIDTH),
      day(oldest),
      day(newest),
      fate(collection),
    ];
  });
  const totals = [
    formatNumber(sumOf(collections, 'documents')),
    formatSize(sumOf(collections, 'bytes')),
  ];
  if (rows.length > 1)
    rows.push(['total', ...totals, '', '', '', ''].map((cell) => cell && style('bold', cell)));
  const isDated = collections.some(({ oldest }) => oldest);
  const headings = [
    'COLLECTION',
    'DOCUMENTS',
    'SIZE',
    '',
    isDated ? 'OLDEST' : '',
    isDated ? 'NEWEST' : '',
    '',
  ];
  return rows.length > 0 ? tableLines(headings, rows, [1, 2]) : ['No collection yet.'];
}

/** Consecutive periods that are held on the same terms share a line. */
function describeHolds({ holds = [], timezone }: SeriesStatus): string[] {
  const calendar = new Calendar('day', timezone).withAllUnits();
  const runs: { terms: string; periods: Period[] }[] = [];
  for (const { period: key, name, until, reason } of holds.toSorted((a, b) =>
    a.period.localeCompare(b.period),
  )) {
    const terms = `"${name}"${until ? ` until ${formatTime(until, timezone)}` : ''}${reason ? `: ${reason}` : ''}`;
    const period = calendar.parse(key)!;
    const run = runs.findLast((one) => one.terms === terms);
    const last = run?.periods.at(-1);
    if (last?.end === period.start && last.unit === period.unit) run!.periods.push(period);
    else runs.push({ terms, periods: [period] });
  }
  return runs.map(({ terms, periods }) => `${rangeKey(periods)} ${terms}`);
}

function factLines(status: SeriesStatus): string[] {
  const { now, nextRotation, cutoff, timezone, pastRetention, undated, ttl, surplus } = status;
  const time = (date: Date): string => formatTime(date, timezone);
  const wait = nextRotation && now ? nextRotation.getTime() - now.getTime() : 0;
  const shards = Object.entries(
    status.collections.find(({ role }) => role === 'live')?.shards ?? {},
  );
  const facts: [string, string | number | false | undefined][] = [
    [
      'Next rotation',
      nextRotation &&
        `${time(nextRotation)}, ${wait > 0 ? `in ${formatDuration(wait)}` : 'due now'}`,
    ],
    [
      'Retention',
      pastRetention !== undefined &&
        cutoff &&
        `from ${time(cutoff)}; ${pastRetention ? plural(pastRetention, 'document') : 'nothing'} past it`,
    ],
    ...forecastFacts(status),
    ['Undated', undated && `${plural(undated, 'unfiled document')}, never to expire`],
    ...describeHolds(status).map((text): [string, string] => ['Hold', text]),
    [
      'Live on shards',
      shards.map(([shard, documents]) => `${shard} ${formatNumber(documents)}`).join(', '),
    ],
    [
      'Deleter',
      ttl &&
        (ttl.lagSeconds > 0 ? `${formatDuration(ttl.lagSeconds * 1000)} behind` : 'up to date'),
    ],
    ['Undated', ttl?.undated && `${plural(ttl.undated, 'document')}, never to expire`],
    [
      'To trim',
      surplus &&
        (surplus.keys > 0
          ? `${plural(surplus.documents, 'document')} of ${plural(surplus.keys, 'key')}`
          : 'nothing'),
    ],
  ];
  return facts.flatMap(([label, value]) =>
    value ? `${style('dim', label.padEnd(14))} ${printable(String(value))}` : [],
  );
}

export function statusLines(status: SeriesStatus): string[] {
  const { name, error, attention, failures, notes } = status;
  const warnings = [
    ...(error ? [style('red', `Failing: ${printable(error.message)}`)] : []),
    ...failures.map((message) => style('red', `The last pass failed: ${printable(message)}`)),
    ...attention.map(({ message }) => style('yellow', `! ${printable(message)}`)),
    ...notes.map(printable),
  ];
  const blocks = [
    ...(error ? [] : [collectionLines(status), exportLines(status), factLines(status)]),
    warnings,
  ].filter((block) => block.length > 0);
  const body = blocks.flatMap((block) => ['', ...block.map((line) => `  ${line}`)]);
  return [`${style('bold', printable(name))} ${printable(describePolicy(status))}`, ...body];
}
