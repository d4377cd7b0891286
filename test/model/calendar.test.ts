import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DateTime, Settings } from 'luxon';
import { parseInstant } from '../../src/model/instant.js';
import { Naming } from '../../src/model/naming.js';
import { Calendar, UNITS } from '../../src/model/period.js';
import { timeCodec } from '../../src/model/time-codec.js';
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

test('only the names of the series parse', () => {
  const parse = (name) => new Naming('events', new Calendar('month', 'UTC')).parse(name);
  expect(parse('events-202401-p12-expiring')).toMatchObject({
    role: 'archive',
    part: 12,
    expiring: true,
  });
  expect(parse('events-unfiled-p2')).toEqual({ role: 'unfiled', part: 2 });
  const others = [
    '202413',
    '202400',
    '2024',
    '20240101',
    '202401-bak',
    '202401-p1',
    '202401-p02',
    '002401',
    '202401\n',
    'all',
  ];
  for (const suffix of others) expect(parse(`events-${suffix}`)).toBeUndefined();
  expect(
    new Naming('events').freePart(
      { key: '202401' },
      new Set(['events-202401', 'events-202401-p2-expiring']),
    ),
  ).toBe('events-202401-p3');
});

test('ObjectId bounds hold from 1970 to beyond 2038', () => {
  const time = timeCodec('_id');
  const instant = Date.parse('2050-06-01T00:00:00Z');
  expect(time.instantOf(time.bound(instant))).toBe(instant);
  expect(time.instantOf(time.bound(-5000))).toBe(0);
  expect(String(time.bound(Date.parse('3000-01-01')))).toBe('f'.repeat(24));
});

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

test.each([
  ['defaultNumberingSystem', 'arab'],
  ['defaultOutputCalendar', 'buddhist'],
  ['defaultOutputCalendar', 'islamic'],
  ['defaultLocale', 'th-TH-u-ca-buddhist-nu-thai'],
  ['defaultZone', 'Pacific/Kiritimati'],
  ['defaultWeekSettings', { firstDay: 7, minimalDays: 1, weekend: [5, 6] }],
  ['throwOnInvalid', true],
  ['twoDigitCutoffYear', 10],
])("the application's luxon setting %s = %j changes no name or date", (name, value) => {
  const before = Settings[name];
  Settings[name] = value;
  const set = Settings[name];
  try {
    const instant = Date.UTC(2026, 11, 27, 12);
    const calendars = UNITS.map((unit) => new Calendar(unit, 'Europe/Paris'));
    expect(calendars.map((calendar) => calendar.at(instant).key)).toEqual([
      '20261227',
      '2026W52',
      '202612',
      '2026',
    ]);
    expect(calendars[2].format(instant)).toBe('2026-12-27 13:00');
    expect(calendars[2].parse('202613')).toBeUndefined();
    for (const text of ['27 December 2026 13:00', '2026-12-27 13:00', '27 Dec 26 12:00 GMT'])
      expect(+parseInstant(text, 'Europe/Paris')).toBe(instant);
    expect(() => parseInstant('2026-02-30', 'UTC')).toThrow('is not a date');
    expect(Settings[name]).toBe(set);
  } finally {
    Settings[name] = before;
  }
});
