import { expect, test } from '@jest/globals';
import { readRange } from '../../src/cli/range.js';

// The clocks went forward in Paris that morning.
const NOW = Date.parse('2026-03-29T12:00:00+02:00');
const read = (from, to = undefined) => readRange({ from, to }, 'Europe/Paris', NOW);

test.each([
  ['30s', '2026-03-29T11:59:30+02:00'],
  ['90min', '2026-03-29T10:30:00+02:00'],
  ['24h', '2026-03-28T11:00:00+01:00'],
  ['1d', '2026-03-28T12:00:00+01:00'],
  [' 7 Days ago', '2026-03-22T12:00:00+01:00'],
  ['-2w', '2026-03-15T12:00:00+01:00'],
  ['1mo', '2026-02-28T12:00:00+01:00'],
  ['1y', '2025-03-29T12:00:00+01:00'],
  ['now', '2026-03-29T12:00:00+02:00'],
  ['today', '2026-03-29T00:00:00+01:00'],
  ['yesterday', '2026-03-28T00:00:00+01:00'],
  ['5 May 2015', '2015-05-05T00:00:00+02:00'],
])('--from %s is %s', (text, expected) => {
  expect(read(text).start).toBe(Date.parse(expected));
});

test.each([
  ['3m', undefined, '3min for minutes, or 3mo for months'],
  ['3M', undefined, 'is ambiguous'],
  ['3x', undefined, 'use s, min, h, d, w, mo or y'],
  ['1.5d', undefined, 'use a smaller unit'],
  ['99999999999y', undefined, 'too long ago'],
  ['1d', '7d', 'Swap them'],
  ['2015-05', '2015-05', 'whole month, write --from 2015-05 --to 2015-06.'],
  ['2015-12', '2015-12', '--from 2015-12 --to 2016-01.'],
  ['2015/5/31', '2015-05-31', 'whole day, write --from 2015-05-31 --to 2015-06-01.'],
  ['today', 'today', '--from 2026-03-29 --to 2026-03-30.'],
  ['7d', '1w', 'Give a later --to.'],
])('--from %s --to %s is refused: %s', (from, to, message) => {
  expect(() => read(from, to)).toThrow(message);
});
