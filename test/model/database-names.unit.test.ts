import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DatabaseTemplate, matchingDatabases } from '../../src/model/database-names.js';

test('a pattern matches as the same regular expression would', () => {
  const text = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
  const agrees = (pattern, name) => {
    const regex = new RegExp(`^${pattern.replaceAll('+', '\\+').replaceAll('*', '.*')}$`);
    expect(matchingDatabases([name], [pattern])).toEqual(regex.test(name) ? [name] : []);
  };
  fc.assert(fc.property(text('a', '+', '*'), text('a', '+'), agrees), { seed: 1, numRuns: 2000 });
});

test("MongoDB's own databases and those of exports never match", () => {
  const names = ['admin', 'config', 'local', 'a+b', 'a+b-202601', 'c-2026', 'cold_a+b', 'cold_d'];
  const templates = ['{db}-{period}', 'cold_{db}'].map((text) => new DatabaseTemplate(text));
  expect(matchingDatabases(names, ['*'], templates)).toEqual(['a+b', 'c-2026', 'cold_d']);
});
