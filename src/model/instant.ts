import { DateTime } from 'luxon';
import { RotateError } from '../errors.js';
import { withLuxonDefaults } from './luxon-defaults.js';

const UTC_ISO = /^\d{4}-\d\d-(\d\d)T\d\d:\d\d:\d\d(?:\.\d{3})?Z$/;
const YEAR_FIRST = /^(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:[T ]+(\d\d?)(?=:)|$)/i;
const YEAR_LAST = /^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b/;
const ISO = /^(?:\d{4}-\d\d(?:$|-\d\d)|\d{8}T)/;
const NAMED_MONTHS = ['d MMM yyyy', 'd MMMM yyyy', 'd-MMM-yyyy', 'MMM d, yyyy', 'MMMM d, yyyy']
  .flatMap((day) => [day, `${day} H:mm`, `${day} H:mm:ss`])
  .concat('dd/MMM/yyyy:HH:mm:ss ZZZ', 'dd/MMM/yyyy:HH:mm:ss');
const LONGEST = 64;

function toIso(text: string): string {
  const pad = (digits: string): string => digits.padStart(2, '0');
  return text
    .replace(YEAR_FIRST, (_all, year: string, _mark, month: string, day: string, hour?: string) =>
      [`${year}-${pad(month)}-${pad(day)}`, ...(hour ? [pad(hour)] : [])].join('T'),
    )
    .replace(/ ?(?:UTC|GMT)$/, 'Z')
    .replace(/ (?=[+-]\d|Z$)/, '');
}

function read(text: string, zone: string): DateTime | undefined {
  const options = { zone, locale: 'en-US' };
  const iso = toIso(text);
  if (ISO.test(iso)) return DateTime.fromISO(iso, options);
  const mailDate = DateTime.fromRFC2822(text, options);
  if (mailDate.isValid) return mailDate;
  for (const format of NAMED_MONTHS) {
    const time = DateTime.fromFormat(text, format, options);
    if (time.isValid) return time;
  }
  return undefined;
}

/** Reads a date as people write it, in `zone` unless it names its own. It never guesses. */
export function parseInstant(input: string, zone: string): Date {
  const text = input.trim();
  const day = UTC_ISO.exec(text)?.[1];
  if (day) {
    const date = new Date(text);
    // Date turns 30 February into March.
    if (date.getUTCDate() === Number(day)) return date;
  }
  const refuse = (why: string): never => {
    throw new RotateError('USAGE', `${JSON.stringify(text.slice(0, LONGEST))} ${why}.`);
  };
  if (YEAR_LAST.test(text)) refuse('is ambiguous: write the year first, like 2026-01-31');
  const time = text.length > LONGEST ? undefined : withLuxonDefaults(() => read(text, zone));
  if (!time?.isValid) return refuse('is not a date: write it like 2026-01-31T12:00:00Z');
  const hasOffset = /:\d\d.*(?:[+-]\d\d|[A-Z]$)/i.test(text);
  if (text.includes(':') && !hasOffset && time.getPossibleOffsets().length > 1) {
    refuse(`is ambiguous, as it happens twice in ${zone}: add the UTC offset`);
  }
  return new Date(Math.min(...(hasOffset ? [time] : time.getPossibleOffsets()).map(Number)));
}
