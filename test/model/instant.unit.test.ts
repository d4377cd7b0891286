import { expect, test } from '@jest/globals';
import { parseInstant } from '../../src/model/instant.js';

test.each([
  ['2026-01-31', '2026-01-31T06:00:00Z'],
  ['2026-01', '2026-01-01T06:00:00Z'],
  ['2026/1/31 9:05', '2026-01-31T15:05:00Z'],
  ['2026-01-31 09:05:01.25 +0100', '2026-01-31T08:05:01.250Z'],
  ['2026-01-31T09:05:01Z', '2026-01-31T09:05:01Z'],
  ['2026-01-31 09:05:01 UTC', '2026-01-31T09:05:01Z'],
  ['Sat, 31 Jan 2026 09:05:01 GMT', '2026-01-31T09:05:01Z'],
  ['Jan 31, 2026', '2026-01-31T06:00:00Z'],
  ['31/Jan/2026:09:05:01', '2026-01-31T15:05:01Z'],
  ['2026-11-01T01:30:00-06:00', '2026-11-01T07:30:00Z'],
])('the date %s is read in Chicago', (text, expected) => {
  expect(parseInstant(text, 'America/Chicago')).toEqual(new Date(expected));
});

test.each([
  ['01/02/2026', 'ambiguous'],
  ['2026-11-01T01:30:00', 'happens twice'],
  ['2026-02-30T00:00:00Z', 'not a date'],
  ['12:30', 'not a date'],
  ['1767225600', 'not a date'],
])('the date %s is refused', (text, why) => {
  expect(() => parseInstant(text, 'America/Chicago')).toThrow(why);
});
