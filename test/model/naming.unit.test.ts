import { expect, test } from '@jest/globals';
import fc from 'fast-check';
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
