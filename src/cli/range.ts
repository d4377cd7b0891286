import { DateTime, type DurationLikeObject } from 'luxon';
import { RotateError } from '../errors.js';
import { parseInstant } from '../model/instant.js';
import { Calendar, NAMEABLE, type Range } from '../model/period.js';
import type { Arguments } from './invocation.js';

const AGO = /^-?(\d+(?:\.\d+)?) ?([a-z]+)(?: ago)?$/i;
const UNITS: [RegExp, keyof DurationLikeObject][] = [
  [/^(s|secs?|seconds?)$/i, 'seconds'],
  [/^(mins?|minutes?)$/i, 'minutes'],
  [/^(h|hrs?|hours?)$/i, 'hours'],
  [/^(d|days?)$/i, 'days'],
  [/^(w|weeks?)$/i, 'weeks'],
  [/^(mo|months?)$/i, 'months'],
  [/^(y|years?)$/i, 'years'],
];

export interface AskedRange extends Partial<Range> {
  /** The present, if the range begins at a time counted back from it. */
  now?: number;
}

/** Days and longer units go by the calendar, so "1d" is this time yesterday. */
function relativeInstant(flag: string, text: string, now: DateTime): number | undefined {
  const word = text.trim().toLowerCase();
  if (word === 'now') return +now;
  if (word === 'today' || word === 'yesterday') {
    const days = new Calendar('day', now.zoneName!);
    return days.shift(days.at(+now), word === 'today' ? 0 : -1).start;
  }
  const [, count, name] = AGO.exec(word) ?? [];
  if (!count) return undefined;
  const refuse = (why: string): never => {
    throw new RotateError('USAGE', `--${flag} ${text.trim()} ${why}.`);
  };
  if (name === 'm') refuse(`is ambiguous: write ${count}min for minutes, or ${count}mo for months`);
  const unit = UNITS.find(([spelling]) => spelling.test(name!))?.[1];
  if (!unit) refuse('has an unknown unit: use s, min, h, d, w, mo or y');
  if (count.includes('.')) refuse('has a fraction: use a smaller unit, like 90min or 36h');
  const instant = count.length > 15 ? NaN : +now.minus({ [unit!]: Number(count) });
  return instant >= NAMEABLE.start ? instant : refuse('is too long ago: leave it out');
}

/** What to write for the month or the day that was given as both ends. */
function remedy(text: string, instant: number, zone: string): string {
  const isMonth = /^\d{4}-\d\d$/.test(text.trim());
  const calendar = new Calendar(isMonth ? 'month' : 'day', zone);
  const { start, end } = calendar.at(instant);
  if (start !== instant) return 'Give a later --to.';
  const [from, to] = [start, end].map((edge) => calendar.format(edge).slice(0, isMonth ? 7 : 10));
  return `For that whole ${calendar.unit}, write --from ${from} --to ${to}.`;
}

/** Reads --from and --to, as dates or as times before `now`. */
export function readRange(
  args: Pick<Arguments, 'from' | 'to'>,
  zone: string,
  now = Date.now(),
): AskedRange {
  const [from, to] = (['from', 'to'] as const).map((flag) => {
    const text = args[flag];
    if (text === undefined) return undefined;
    const relative = relativeInstant(flag, text, DateTime.fromMillis(now, { zone }));
    return { instant: relative ?? +parseInstant(text, zone), isRelative: relative !== undefined };
  });
  if (from && to && from.instant > to.instant)
    throw new RotateError('USAGE', '--from is later than --to. Swap them.');
  if (from && from.instant === to?.instant) {
    throw new RotateError(
      'USAGE',
      `The range is empty: --from and --to are the same time, and --to is exclusive. ${remedy(args.to!, to.instant, zone)}`,
    );
  }
  return { start: from?.instant, end: to?.instant, now: from?.isRelative ? now : undefined };
}
