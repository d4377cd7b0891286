import { DAY_MS } from './period.js';

const padded = (count: number, digits: number): string[] =>
  Array.from({ length: count }, (_, number) => String(number).padStart(digits, '0'));
const [TWO_DIGITS, THREE_DIGITS] = [padded(60, 2), padded(1000, 3)];

/** Dates mostly come in order, so the last one's day is kept. */
let day = { start: NaN, text: '' };

/** What `toISOString` gives, several times as fast, for printing many documents. */
export function isoText(date: Date): string {
  const instant = date.getTime();
  if (!(instant >= day.start && instant < day.start + DAY_MS)) {
    const text = date.toISOString().slice(0, -'00:00:00.000Z'.length);
    day = { start: Date.parse(`${text}00:00:00.000Z`), text };
  }
  const elapsed = (instant - day.start) | 0;
  const seconds = (elapsed / 1000) | 0;
  const minutes = (seconds / 60) | 0;
  return `${day.text}${TWO_DIGITS[(minutes / 60) | 0]}:${TWO_DIGITS[minutes % 60]}:${TWO_DIGITS[seconds % 60]}.${THREE_DIGITS[elapsed % 1000]}Z`;
}
