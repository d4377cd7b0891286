import type { Document } from 'mongodb';
import { PAUSE_ABOVE } from '../../config/schema.js';
import type { Calendar, Period, Range } from '../../model/period.js';
import { ALL_TIME, type TimeCodec } from '../../model/time-codec.js';
import { isHeldIn } from '../../series/holds.js';
import type { Series } from '../../series/series.js';
import type { SeriesState } from '../../series/state.js';
import { plural } from '../../text.js';

/** All that planning knows of a series, apart from what was observed. */
export type Rules = Pick<Series, 'config' | 'calendar' | 'naming'>;

interface Sized {
  period: Period;
  bytes: number;
}

export interface Expiry<A> {
  archive: A;
  /** Its documents from this time on must be kept. */
  cutoff: number;
  bySize: boolean;
}

/** Where the current period and the `periods` before it begin. Undefined without a limit. */
export function cutoffFor(calendar: Calendar, now: number, periods?: number): number | undefined {
  return periods === undefined ? undefined : calendar.shift(calendar.at(now), -periods).start;
}

/** When all of a range will be before the cut-off for `periods`. Undefined without a limit. */
export function expiryDate(calendar: Calendar, { end }: Range, periods?: number): Date | undefined {
  return periods ? new Date(calendar.shift(calendar.at(end - 1), periods).end) : undefined;
}

/** Documents from before this time are past `retention.periods`. */
export function windowStart({ config, calendar }: Rules, now: number): number | undefined {
  return cutoffFor(calendar, now, config.retention?.periods);
}

/** The documents that retention may delete: dated, before the cut-off and not held. */
export function expiredFilter(time: TimeCodec, { start, end }: Range, held: Range[]): Document {
  return { ...time.inside({ start, end }), ...(held.length > 0 && time.outside(...held)) };
}

/** All the others. */
export function keptFilter(time: TimeCodec, cutoff: number, held: Range[]): Document {
  return {
    $or: [
      time.outside({ start: ALL_TIME.start, end: cutoff }),
      ...held.map((range) => time.inside(range)),
    ],
  };
}

/** `archives` come oldest first; `otherBytes` is the size of the rest of the series. */
export function chooseExpiries<A extends Sized>(
  rules: Rules,
  {
    now,
    archives,
    otherBytes,
    held,
  }: { now: number; archives: A[]; otherBytes: number; held: Range[] },
): Expiry<A>[] {
  const start = windowStart(rules, now) ?? -Infinity;
  const maxSize = rules.config.retention?.maxSize ?? Infinity;
  let total = archives.reduce((sum, { bytes }) => sum + bytes, otherBytes);
  return archives.flatMap((archive) => {
    const bySize = archive.period.end > start;
    if (isHeldIn(held, archive.period) || (bySize && total <= maxSize)) return [];
    total -= archive.bytes;
    return [{ archive, cutoff: Math.max(start, archive.period.end), bySize }];
  });
}

/** Why dropping this many periods looks more like an accident than like routine, if it does. */
export function reasonToPause(
  { config, calendar }: Rules,
  { now, state }: { now: number; state: SeriesState },
  periods: number,
  takesNewest: boolean,
): string | undefined {
  const limit = config.retention?.pauseAbove ?? PAUSE_ABOVE;
  if (limit === false || periods === 0) return undefined;
  if (periods > limit)
    return `one run would drop ${plural(periods, 'period')}, and pauseAbove is ${limit}`;
  const last = state.retainedIn === undefined ? undefined : calendar.parse(state.retainedIn);
  if (last && calendar.shift(last, limit).end <= now) {
    return `more than ${plural(limit, 'period')} have passed since its last run in ${last.key}, so the clock may be wrong`;
  }
  return takesNewest ? 'retention.maxSize would take the newest archive' : undefined;
}
