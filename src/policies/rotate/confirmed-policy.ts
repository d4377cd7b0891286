import type { RotateConfig } from '../../config/schema.js';
import type { Request } from '../../maintain/job.js';
import { Calendar, type Unit } from '../../model/period.js';
import { recordedFormat } from '../../model/time-codec.js';
import type { ConfirmedRetention, Settings } from '../../series/state.js';
import { formatSize, plural } from '../../text.js';
import type { Rules } from './retention.js';

/*
 * The record holds the last policy that was confirmed. A configuration that keeps more replaces it
 * at once. One that would delete more, sooner or without a copy replaces it only with `prune --yes`.
 */

export const DAYS: Record<Unit, { least: number; most: number }> = {
  day: { least: 1, most: 1 },
  week: { least: 7, most: 7 },
  month: { least: 28, most: 31 },
  year: { least: 365, most: 366 },
};

function keepsAsLong(next: ConfirmedRetention, last: ConfirmedRetention): boolean {
  const [periods, before] = [next.periods ?? Infinity, last.periods ?? Infinity];
  return next.period === last.period
    ? periods >= before
    : periods * DAYS[next.period].least >= (before + 1) * DAYS[last.period].most;
}

function hasAsMuchRoom(next: ConfirmedRetention, last: ConfirmedRetention): boolean {
  return (next.maxSize ?? Infinity) >= (last.maxSize ?? Infinity);
}

function retentionOf({
  retention,
  period,
  timeField,
  timeFormat,
}: RotateConfig): ConfirmedRetention {
  return { ...retention!, period, timeField, timeFormat: recordedFormat(timeFormat) };
}

function retentionToRecord(
  config: RotateConfig,
  last?: ConfirmedRetention,
): ConfirmedRetention | undefined {
  if (!config.retention) return last;
  const next = retentionOf(config);
  if (!last) return next;
  const { periods, period } = keepsAsLong(next, last) ? next : last;
  const { maxSize } = hasAsMuchRoom(next, last) ? next : last;
  return {
    ...next,
    periods,
    period,
    maxSize,
    timeField: last.timeField,
    timeFormat: last.timeFormat,
  };
}

/** The part of the record that deletions rest on, as it is to be after this request. */
export function policyToRecord(
  config: RotateConfig,
  recorded: Settings | undefined,
  { yes, prune }: Request,
): Pick<Settings, 'retention' | 'retentionOff' | 'exportTo'> {
  const last = yes && config.retention ? undefined : recorded?.retention;
  const isOff = last && !config.retention && (prune || recorded?.retentionOff);
  return {
    retention: retentionToRecord(config, last),
    retentionOff: isOff ? true : undefined,
    exportTo: config.exportTo ?? (yes ? undefined : recorded?.exportTo),
  };
}

export function describeRetention({ periods, period, maxSize }: ConfirmedRetention): string {
  const limits = [periods && plural(periods, period), maxSize && `at most ${formatSize(maxSize)}`];
  return limits.filter(Boolean).join(', ') || 'everything';
}

export function describeStore(exportTo: NonNullable<Settings['exportTo']>): string {
  if ('directory' in exportTo) return exportTo.directory;
  if ('database' in exportTo) return exportTo.database;
  const { bucket, prefix = '', endpoint } = exportTo.s3;
  return `s3://${bucket}/${prefix}${endpoint ? ` at ${endpoint}` : ''}`;
}

interface UnconfirmedChange {
  description: string;
  /** The confirmed policy, where the deletions that it would make too may go on. */
  confirmed?: Rules;
}

export function unconfirmedChange(
  { config, calendar, naming }: Rules,
  recorded?: Settings,
): UnconfirmedChange | undefined {
  if (!config.retention || !recorded) return undefined;
  const { exportTo, retention: last } = recorded;
  const next = retentionOf(config);
  const changes = [
    exportTo &&
      !config.exportTo &&
      `exportTo (${describeStore(exportTo)}) has been left out, so no copy would be kept`,
    last &&
      last.timeField !== next.timeField &&
      `the time field has changed from "${last.timeField}" to "${next.timeField}"`,
    last &&
      (last.timeFormat ?? 'date') !== config.timeFormat &&
      `the time format has changed from ${last.timeFormat ?? 'date'} to ${config.timeFormat}`,
    recorded.adoptedExpired && 'a new nameFormat has brought in archives that are past it',
  ].filter(Boolean);
  const isTighter = last && !(keepsAsLong(next, last) && hasAsMuchRoom(next, last));
  if (!isTighter) return changes.length > 0 ? { description: changes.join(', and ') } : undefined;

  const tightening = `it was to keep ${describeRetention(last)}, and is now to keep ${describeRetention(next)}`;
  const confirmed = {
    naming,
    config: { ...config, retention: last },
    calendar: new Calendar(last.period, calendar.zone),
  };
  return {
    description: [tightening, ...changes].join(', and '),
    confirmed: changes.length === 0 ? confirmed : undefined,
  };
}
