import type { RotateConfig } from '../../config/schema.js';
import type { Manifest } from '../../export/manifest.js';
import type { Period, Range } from '../../model/period.js';
import { recordedFormat } from '../../model/time-codec.js';
import type { ConfirmedKeep } from '../../series/state.js';
import { plural } from '../../text.js';
import { describeStore } from './confirmed-policy.js';
import { cutoffFor, type Rules } from './retention.js';

/*
 * `exportTo.keepPeriods` deletes the last copy. So the record holds the value that was confirmed,
 * with the calendar and the store that it was confirmed for. Only a longer one replaces it unasked.
 */

/** Exports with nothing from this time on are past `keepPeriods`. */
export function keepStart(
  { config, calendar }: Rules,
  now: number,
  periods = config.exportTo?.keepPeriods,
): number | undefined {
  return cutoffFor(calendar, now, periods);
}

/** Covers an export's period and its documents, which may be of other periods. */
export function spanOf(period: Period, { oldest, newest }: Partial<Manifest> = {}): Range {
  return {
    start: Math.min(period.start, oldest ? Date.parse(oldest) : Infinity),
    end: Math.max(period.end, newest ? Date.parse(newest) + 1 : -Infinity),
  };
}

export function keepOf({
  exportTo,
  period,
  timezone,
  timeField,
  timeFormat,
}: RotateConfig): ConfirmedKeep | undefined {
  if (exportTo?.keepPeriods === undefined) return undefined;
  const { keepPeriods: periods, sourceDatabase } = exportTo;
  const store = describeStore(exportTo) + (sourceDatabase ? ` (for ${sourceDatabase})` : '');
  return { periods, period, timezone, timeField, timeFormat: recordedFormat(timeFormat), store };
}

/** What has changed, other than the number of periods. */
function changesOfScope(next: ConfirmedKeep, last: ConfirmedKeep): string[] {
  const labels = {
    period: 'period',
    timezone: 'zone',
    timeField: 'time field',
    timeFormat: 'time format',
    store: 'store',
  };
  return (Object.keys(labels) as (keyof typeof labels)[]).flatMap((field) => {
    // Only the time format is ever absent.
    const [from, to] = [last[field] ?? 'date', next[field] ?? 'date'];
    return from === to ? [] : `the ${labels[field]} has changed from "${from}" to "${to}"`;
  });
}

interface KeepChange {
  description: string;
  /** The confirmed number of periods, where the deletions that it would make too may go on. */
  periods?: number;
}

export function unconfirmedKeep(
  config: RotateConfig,
  last?: ConfirmedKeep,
): KeepChange | undefined {
  const next = keepOf(config);
  if (!next) return undefined;
  const limit = ({ periods, period }: ConfirmedKeep): string => plural(periods, period);
  if (!last) return { description: `keepPeriods is new, and is to keep ${limit(next)}` };
  const changes = changesOfScope(next, last);
  const shorter = `keepPeriods was ${limit(last)}, and is now ${limit(next)}`;
  const all = next.periods < last.periods ? [shorter, ...changes] : changes;
  if (all.length === 0) return undefined;
  return {
    description: all.join(', and '),
    periods: changes.length === 0 ? last.periods : undefined,
  };
}

export function keepToRecord(
  config: RotateConfig,
  last: ConfirmedKeep | undefined,
  yes = false,
): ConfirmedKeep | undefined {
  return (yes || !unconfirmedKeep(config, last) ? keepOf(config) : undefined) ?? last;
}
