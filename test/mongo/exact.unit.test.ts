import { expect, test } from '@jest/globals';
import { BSON, Double, Long } from 'mongodb';
import { decodeExact, FarDate, mapsToDocuments } from '../../src/mongo/exact.js';
import { parseExact } from '../../src/mongo/extended-json.js';
import { stringifyExact } from '../../src/mongo/to-json.js';
import { asHex, everyType } from '../support/every-type.js';

const encoded = (document) => asHex([BSON.serialize(document)]);

test.each([true, false])(
  'every type is encoded as it was read (numberTypes: %s)',
  (numberTypes) => {
    const bytes = everyType([new Double(2), Long.fromInt(2), 2, Long.MAX_VALUE], new Date(0));
    const document = decodeExact(bytes, { numberTypes });
    expect(encoded(document)).toEqual(asHex([bytes]));
    expect(Object.keys(document).slice(0, 4)).toEqual(['_id', 'time', '2', '1']);
    expect(document.long).toEqual(numberTypes ? Long.fromInt(1) : 1);
  },
);

test('a decoded document can be changed', () => {
  const fields = (b) =>
    new Map<string, unknown>([
      ['b', b],
      ['1', Long.fromInt(1)],
    ]);
  const document = decodeExact(BSON.serialize(fields(Long.fromInt(1)).set('0', 0)));
  delete document['0'];
  Object.assign(document, { b: 2, c: 3 });
  expect(encoded(document)).toEqual(encoded(fields(2).set('c', 3)));
});

test('Extended JSON keeps key order, number types, far dates and query operators', () => {
  const fields = new Map<string, unknown>([
    ['text', { $regex: '"7": \\', $options: 'i' }],
    ['7', [new Double(1), Long.fromInt(1), 1, 2 ** 60, -0, NaN, null, true]],
    ['dates', [new FarDate(-(2n ** 63n)), new Date(-1), new Date(8.64e15)]],
  ]);
  expect(encoded(parseExact(stringifyExact(mapsToDocuments(fields))))).toEqual(encoded(fields));
});

test('a date is a Date as far as one can hold it', () => {
  const near = [0, -1, 2 ** 31, -(2 ** 32) - 1, 8.64e15, -8.64e15].map((ms) => new Date(ms));
  const far = [8_640_000_000_000_001n, -8_640_000_000_000_001n].map((ms) => new FarDate(ms));
  expect(decodeExact(BSON.serialize({ near, far }))).toEqual({ near, far });
});
