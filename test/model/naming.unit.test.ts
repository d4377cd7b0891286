import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseConfig } from '../../src/config/schema.js';
import { guessFormats } from '../../src/model/guess-format.js';
import { Naming } from '../../src/model/naming.js';
import { Calendar, UNITS } from '../../src/model/period.js';
import { damaged, MANY, textOf } from '../support/arbitraries.js';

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

test('a name that parses is the one name of that archive', () => {
  const suffixes = fc.oneof(
    textOf('0123W-p', 12),
    damaged('202612-p2-expiring'),
    damaged('2026W53'),
    damaged('20260228'),
  );
  fc.assert(
    fc.property(fc.constantFrom(...UNITS), suffixes, (unit, suffix) => {
      const naming = new Naming('e', new Calendar(unit, 'UTC'));
      const parsed = naming.parse(`e-${suffix}`);
      if (parsed)
        expect(naming.expiring(naming.part(parsed.period, parsed.part), parsed.expiring)).toBe(
          `e-${suffix}`,
        );
    }),
    MANY,
  );
});

test('under any format, each period and part has one name, which the filter lists', () => {
  const fields = {
    day: ['yyyy', 'MM', 'dd'],
    week: ['yyyy', 'ww'],
    month: ['yyyy', 'MM'],
    year: ['yyyy'],
  };
  const formats = fc.constantFrom(...UNITS).chain((unit) => {
    const all = ['name', ...fields[unit]];
    const literal = fc.constantFrom('', '_', '.', '-p', '7', '(é+', '\\');
    return fc.tuple(
      fc.constant(unit),
      fc.shuffledSubarray(all, { minLength: all.length }),
      fc.array(literal, { minLength: all.length, maxLength: all.length }),
    );
  });
  const instants = fc.integer({ min: 0, max: Date.UTC(2100, 0) });
  const parts = fc.constantFrom(1, 2, 12, 2026);
  fc.assert(
    fc.property(
      formats,
      instants,
      parts,
      fc.boolean(),
      ([unit, order, texts], at, part, expiring) => {
        const nameFormat = order.map((field, n) => `${texts[n]}{${field}}`).join('');
        const calendar = new Calendar(unit, 'UTC');
        const naming = new Naming('a.{MM}1', calendar, { nameFormat });
        const period = calendar.at(at);
        const name = naming.expiring(naming.part(period, part), expiring);
        expect(naming.parse(name)).toEqual({ role: 'archive', period, part, expiring });
        expect(name).toMatch(new RegExp(naming.filter.name.$regex));
      },
    ),
    MANY,
  );
});

test.each([
  [{ nameFormat: '{name}_{yyyy}_{mm}' }, /"\{mm\}", which is none of/],
  [{ nameFormat: '{name}_{yyyy}_{MM' }, /"\{", which is none of/],
  [{ nameFormat: '{name}_{MM}' }, /recur every year/],
  [{ nameFormat: 'events_{yyyy}_{MM}' }, /lacks \{name\}/],
  [{ nameFormat: '{name}_{yyyy}_{MM}_{MM}' }, /\{MM\} twice/],
  [
    { nameFormat: '{name}_{yyyy}_{dd}', period: 'day' },
    /every month.*'\{name\}_\{yyyy\}_\{MM\}_\{dd\}'/,
  ],
  [{ nameFormat: '{name}_{yyyy}_{MM}_{ww}', period: 'week' }, /mixes/],
  [{ nameFormat: '{name}_{yyyy}' }, /'\{name\}_\{yyyy\}_\{MM\}', or set period: year/],
  [{ nameFormat: '{name}${yyyy}{MM}' }, /has \$/],
  [{ nameFormat: 'system.{name}{yyyy}{MM}' }, /reserved/],
  [{ nameFormat: '{name}{yyyy}{MM}-expiring' }, /reserved/],
  [{ nameFormat: `{name}{yyyy}{MM}${'x'.repeat(150)}` }, /over 160 bytes/],
  [{ nameFormat: { name: null } }, /in quotes/],
  [{ nameFormat: '{name}_{yyyy}{MM}', view: 'events_202601' }, /an archive of "events"/],
])('%j is refused', (events, message) => {
  expect(() => parseConfig({ collections: { events } })).toThrow(message);
});

test.each([
  ['{name}_a-{yyyy}{MM}', 'e_a', {}, true],
  ['{name}{yyyy}{MM}', 'e20', { period: 'year', nameFormat: '{name}{yyyy}' }, true],
  ['{name}-{MM}-p{yyyy}', 'e-1', { period: 'year', nameFormat: '{name}2-p{yyyy}' }, true],
  ['{name}{yyyy}{MM}', 'e2', { nameFormat: '{name}{yyyy}{MM}' }, false],
  ['{name}_{yyyy}_{MM}', 'e_a', { nameFormat: '{name}_{yyyy}_{MM}' }, false],
])('%s beside the series %s %j collides: %s', (nameFormat, name, other, collides) => {
  const parsing = expect(() => parseConfig({ collections: { e: { nameFormat }, [name]: other } }));
  if (collides) parsing.toThrow('could have the same name');
  else parsing.not.toThrow();
});

test.each([
  ['logs_2026_01', 'month', '{name}_{yyyy}_{MM}'],
  ['logs_2026_01', 'week', '{name}_{yyyy}_{ww}'],
  ['logs.2026.01.31', 'month', '{name}.{yyyy}.{MM}.{dd}'],
  ['logs_y2026m01', 'month', '{name}_y{yyyy}m{MM}'],
  ['logs-2026-W05', 'month', '{name}-{yyyy}-W{ww}'],
  ['archive_logs_202601', 'month', 'archive_{name}_{yyyy}{MM}'],
  ['01-2026-logs', 'month', '{MM}-{yyyy}-{name}'],
  ['logs_2026_13', 'month', undefined],
  ['logs_backup_202601', 'month', undefined],
  ['blogs_2026_01', 'month', undefined],
  ['logs2-202601', 'month', undefined],
  ['logs_4711', 'year', undefined],
])('%s in a series by %s suggests %s', (name, unit, format) => {
  expect(guessFormats('logs', name, unit)[0]?.text).toBe(format);
});
