import { expect, test } from '@jest/globals';
import { Settings } from 'luxon';
import { parseInstant } from '../../src/model/instant.js';
import { Calendar, UNITS } from '../../src/model/period.js';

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
