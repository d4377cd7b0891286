import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DateTime } from 'luxon';
import { Calendar, UNITS } from '../../src/model/period.js';
import { AWKWARD_ZONES, instants, SEEDED } from '../support/arbitraries.js';

test('periods tile time, and their keys lead back to them', () => {
  fc.assert(
    fc.property(
      fc.constantFrom(...UNITS),
      fc.constantFrom(...AWKWARD_ZONES),
      instants,
      (unit, zone, instant) => {
        const period = new Calendar(unit, zone).at(instant);
        const calendar = new Calendar(unit, zone);
        expect(period.start).toBeLessThanOrEqual(instant);
        expect(period.end).toBeGreaterThan(instant);
        expect(calendar.parse(period.key)).toEqual(period);
        expect(calendar.at(period.end - 1)).toEqual(period);
        expect(calendar.at(period.end).start).toBe(period.end);
        expect(calendar.shift(calendar.shift(period, -7), 7)).toEqual(period);
        const dayOf = (time) => DateTime.fromMillis(time, { zone }).toISODate();
        expect(dayOf(period.start - 1)).not.toBe(dayOf(period.start));
      },
    ),
    { ...SEEDED, numRuns: 600 },
  );
});

test.each([
  ['a day with no midnight', 'America/Asuncion', '20231001', '2023-10-01T04:00:00Z', 23],
  ['a day with two midnights', 'America/Havana', '20231105', '2023-11-05T04:00:00Z', 25],
  ['a day that was skipped', 'Pacific/Apia', '20111230', '2011-12-30T10:00:00Z', 0],
])('%s', (_name, zone, key, start, hours) => {
  const period = new Calendar('day', zone).parse(key);
  expect([period.start, period.end - period.start]).toEqual([Date.parse(start), hours * 3_600_000]);
});

test('keys are as documented', () => {
  const keys = UNITS.map(
    (unit) => new Calendar(unit, 'UTC').at(Date.parse('2026-12-31T12:00:00Z')).key,
  );
  expect(keys).toEqual(['20261231', '2026W53', '202612', '2026']);
  expect(new Calendar('week', 'UTC').read('2026-w05').key).toBe('2026W05');
  expect(() => new Calendar('month', 'UTC').read('2026-13')).toThrow('Write it like 2026-01');
});

test.each([
  ['month', '2025-11..2026-01', '202511 202512 202601'],
  ['month', ' 202601 .. 2026-01', '202601'],
  ['week', '2026-W52..2027-w01', '2026W52 2026W53 2027W01'],
  ['day', '2024-02-28..2024-03-01', '20240228 20240229 20240301'],
])('by %s, %s is %s', (unit, text, keys) => {
  const periods = new Calendar(unit, 'America/Santiago').readRange(text);
  expect(periods.map(({ key }) => key).join(' ')).toBe(keys);
});

test.each([
  ['2026-03..2026-01', 'backwards'],
  ['2026-01..', 'a first and a last'],
  ['2026-01..2026-02..2026-03', 'a first and a last'],
  ['2026-01...2026-03', 'is not a month'],
  ['2026-01..2026-13', 'is not a month'],
  ['2026..2026-03', 'both ends alike'],
  ['2026-01..9026-01', 'a shorter one'],
])('the range %s is refused', (text, cause) => {
  expect(() => new Calendar('month', 'UTC').withAllUnits().readRange(text)).toThrow(cause);
});
