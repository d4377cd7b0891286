import {
  fullName,
  type SeriesCheck,
  type SeriesReport,
  type SeriesStatus,
} from '../maintain/report.js';
import { formatNumber, formatSize, listNames, plural, printable } from '../text.js';
import { style } from './output.js';
import { findingLine, formatTime, reportLines, sumOf } from './report-text.js';
import { tableLines } from './table.js';

/* What the commands print for many databases at once. */

/** Worst first. */
const STATES = [
  'failing',
  'overdue',
  'paused',
  'unexpired',
  'absent',
  'drift',
  'undated',
  'ok',
] as const;
type State = (typeof STATES)[number];

const WORDS: Partial<Record<State, string>> = { unexpired: 'not expiring', absent: 'no daemon' };

function stateOf({ error, failures, attention }: SeriesStatus): State {
  if (error ?? failures.length > 0) return 'failing';
  return STATES.find((state) => attention.some(({ kind }) => kind === state)) ?? 'ok';
}

export function worstFirst(series: SeriesStatus[]): SeriesStatus[] {
  return series.toSorted((a, b) => STATES.indexOf(stateOf(a)) - STATES.indexOf(stateOf(b)));
}

function countOf(series: { db?: string }[]): string {
  const databases = new Set(series.map(({ db }) => db)).size;
  return `${formatNumber(series.length)} series in ${plural(databases, 'database')}`;
}

export function fleetStatusLines(series: SeriesStatus[]): string[] {
  const rows = series.map((status) => {
    const { db, name, collections, nextRotation, timezone, error } = status;
    const state = stateOf(status);
    const archives = collections.filter(({ role }) => role === 'archive').length;
    const figures = [
      formatNumber(sumOf(collections, 'documents')),
      formatSize(sumOf(collections, 'bytes')),
      formatNumber(archives),
    ];
    return [
      printable(db!),
      printable(name),
      style(
        state === 'ok' ? 'green' : state === 'failing' ? 'red' : 'yellow',
        WORDS[state] ?? state,
      ),
      ...figures.map((figure) => (error ? '' : figure)),
      nextRotation ? formatTime(nextRotation, timezone) : '',
    ];
  });
  const headings = [
    'DATABASE',
    'SERIES',
    'STATE',
    'DOCUMENTS',
    'SIZE',
    'ARCHIVES',
    'NEXT ROTATION',
  ];
  const unwell = series.filter((status) => stateOf(status) !== 'ok').length;
  const verdict = unwell > 0 ? `${formatNumber(unwell)} to look at` : 'all well';
  return [
    ...tableLines(headings, rows, [3, 4, 5]),
    '',
    `${countOf(series)}, ${verdict}. Add --db NAME for the details of one.`,
  ];
}

/** Each line begins with its database. The series with nothing to say share one. */
export function fleetReportLines(series: SeriesReport[], dryRun: boolean): string[] {
  const isQuiet = ({ steps, attention, notes, error }: SeriesReport): boolean =>
    !error && steps.length + attention.length + notes.length === 0;
  const quiet = series.filter(isQuiet);
  return [
    ...series
      .filter((one) => !isQuiet(one))
      .flatMap((one) =>
        reportLines({ ...one, nextRotation: undefined, cutoff: undefined }, dryRun).map(
          (line) => `${printable(one.db!)}: ${line}`,
        ),
      ),
    ...(quiet.length > 0 ? [`${countOf(quiet)}: nothing to do`] : []),
  ];
}

/** Each finding once, with the series that have it. */
export function fleetCheckLines(series: SeriesCheck[]): string[] {
  const found = (level: 'problem' | 'note'): string[] => {
    const byMessage = new Map<string, string[]>();
    for (const one of series)
      for (const { message } of one.findings.filter((finding) => finding.level === level))
        byMessage.set(message, [...(byMessage.get(message) ?? []), fullName(one)]);
    return [...byMessage].map(([message, names]) =>
      findingLine({ level, message: `${listNames(names)}: ${message}` }),
    );
  };
  const sound = series.filter(
    ({ error, findings }) => !error && findings.every(({ level }) => level !== 'problem'),
  );
  const passed = sound.length > 0 ? [findingLine({ level: 'ok', message: countOf(sound) })] : [];
  return [...found('problem'), ...found('note'), ...passed];
}
