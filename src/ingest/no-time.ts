import type { Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { nearestDouble } from '../model/numbers.js';
import { TIME_FORMATS, timeCodec, type TimeCodec } from '../model/time-codec.js';

const TIME_NAME = /^ts?$|time|date|_at$|[de]At$/i;
const FORMATS = TIME_FORMATS.map((format) => timeCodec('time', format));

function formatOf(value: unknown): TimeCodec | undefined {
  return FORMATS.find((codec) => codec.instantOf(value) !== undefined);
}

/** Says why a document has no time that the series can use, and what would read it. */
export function whyNoTime(document: Document, time: TimeCodec): string {
  const value = time.valueIn(document);
  const found = formatOf(value);
  if (found) {
    const wanted = time.format === 'date' ? '' : `, not ${time.noun}`;
    return `its "${time.path}" looks like ${found.noun}${wanted}: import it with --time-format ${found.format}, into a series that keeps such times`;
  }
  if (value === undefined) {
    const fields = Object.entries(document);
    const [other, itsValue] = fields.find(([key, at]) => TIME_NAME.test(key) && formatOf(at)) ?? [];
    if (other) {
      const { format } = formatOf(itsValue)!;
      const isRead = format === time.format || (format === 'iso' && time.format === 'date');
      return `it has no "${time.path}": if its time is in "${other}", pass --time-field ${other}${isRead ? '' : ` --time-format ${format}`}`;
    }
    const [list] =
      fields.find(([, items]) => Array.isArray(items) && isPlainObject(items[0])) ?? [];
    if (list && fields.length === 1)
      return `it has no "${time.path}", only a list: import the list, as jq '.[]' gives it`;
  }
  if (time.format !== 'date')
    return `its "${time.path}" is not ${time.noun}: write one like ${JSON.stringify(time.encode(Date.UTC(2026, 0, 31, 12)))}`;
  const isNumber = nearestDouble(value) !== undefined;
  return `it has no date in "${time.path}": write one like 2026-01-31T12:00:00Z${isNumber ? '. --time-format reads seconds or milliseconds since 1970, which this number is not' : ''}`;
}
