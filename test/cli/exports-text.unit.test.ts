import { expect, test } from '@jest/globals';
import { stripVTControlCharacters } from 'node:util';
import { exportLines } from '../../src/cli/exports-text.js';

function rowsFor(count, changes = {}) {
  const exports = Array.from({ length: count }, (_, month) => {
    const period = new Date(Date.UTC(2020, month)).toISOString().slice(0, 7).replace('-', '');
    const expiresAt = new Date(Date.UTC(2027, month + 1));
    return { period, documents: 1000, bytes: 2 ** 20, expiresAt, ...changes[period] };
  });
  return exportLines({ exports, now: new Date('2027-01-02'), timezone: 'UTC' }).map((line) =>
    stripVTControlCharacters(line).trim().split(/ {2,}/).join('|'),
  );
}

test('a few exported periods get a row each, which sums their parts', () => {
  expect(rowsFor(3, { 202003: { period: '202002', expiresAt: new Date('2027-03-01') } })).toEqual([
    'EXPORTED|DOCUMENTS|SIZE|EXPIRES',
    '202001|1,000|1 MB|2027-02-01',
    '202002|2,000|2 MB|2027-03-01',
    'total|3,000|3 MB',
  ]);
});

test('seven years of months get a row a year, and what is held or missing stands out', () => {
  const rows = rowsFor(84, { 202101: { held: true }, 202612: { missing: true, bytes: undefined } });
  expect(rows).toHaveLength(11);
  expect([...rows.slice(1, 4), ...rows.slice(-2)]).toEqual([
    '202001..202012|12|12,000|12 MB|2027-02-01 to 2028-01-01',
    '202101|1|1,000|1 MB|held',
    '202102..202112|11|11,000|11 MB|2028-03-01 to 2029-01-01',
    '202612|1|1,000|2034-01-01|missing',
    'total|84|84,000|83 MB',
  ]);
});
