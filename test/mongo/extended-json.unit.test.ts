import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { BSON, ObjectId } from 'mongodb';
import { parseJson, revive } from '../../src/mongo/extended-json.js';
import { toExtendedJson } from '../../src/mongo/to-json.js';
import { MANY, SEEDED, textOf } from '../support/arbitraries.js';

test('JSON integers keep every digit, and strings are left alone', () => {
  fc.assert(
    fc.property(
      fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
      textOf('":,\\\'1}'),
      (integer, text) => {
        const quoted = `${text}:${integer},`;
        const { a, b } = parseJson(`{"a":${JSON.stringify(quoted)},"b": [ ${integer} ]}`, 'UTC');
        expect([a, String(b[0])]).toEqual([quoted, String(integer)]);
      },
    ),
    MANY,
  );
});

test('JSON comes out as it went in, whatever its keys, numbers and strings', () => {
  const text = textOf('1.0e:,"\\\'{}[ ', 8).map((value) => JSON.stringify(value));
  const { value } = fc.letrec((tie) => ({
    leaf: fc.oneof(text, fc.constantFrom('20.0', '-0.0', '-7', '0.5', '1e+21', '1e-7', 'null')),
    list: fc.array(tie('leaf'), { maxLength: 150, size: 'max' }).map((items) => `[${items}]`),
    object: fc
      .uniqueArray(
        fc.tuple(
          fc.oneof(
            text,
            fc.nat(9).map((n) => `"${n}"`),
          ),
          tie('value'),
        ),
        { selector: ([key]) => key, maxLength: 4 },
      )
      .map((fields) => `{${fields.map((field) => field.join(':'))}}`),
    value: fc.oneof({ maxDepth: 3 }, tie('leaf'), tie('list'), tie('object')),
  }));
  fc.assert(
    fc.property(value, (json) => {
      expect(toExtendedJson(parseJson(`[${json}]`, 'UTC'))).toBe(`[${json}]`);
    }),
    { ...SEEDED, numRuns: 500 },
  );
});

test('documents are printed as relaxed Extended JSON', () => {
  const leaf = fc.oneof(
    fc.date({ noInvalidDate: true }),
    fc.nat().map((second) => new Date(second * 1000)),
    fc.nat().map((second) => ObjectId.createFromTime(second)),
    fc.constantFrom(NaN, -Infinity, 0.1, -7, null, true, '.000'),
  );
  const key = fc.constantFrom('a', 'b', '__proto__', 'toJSON');
  const document = fc.dictionary(key, fc.oneof(leaf, fc.array(leaf), fc.dictionary(key, leaf)));
  fc.assert(
    fc.property(document, (value) => {
      expect(toExtendedJson(value)).toBe(BSON.EJSON.stringify(value));
    }),
    SEEDED,
  );
});

test.each([
  { $numberLong: '9223372036854775808' },
  { $numberInt: '1x' },
  { $numberDouble: 'x' },
  { $date: 1e20 },
  { $oid: 'x' },
])('the value %j is refused', (value) => {
  expect(() => revive({ value }, 'UTC')).toThrow();
});
