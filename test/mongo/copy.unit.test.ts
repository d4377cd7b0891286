import { expect, test } from '@jest/globals';
import { BSON, UUID } from 'mongodb';
import { copyOf, copyOfDocument, copyOfOptions } from '../../src/mongo/copy.js';
import { orderedDocument } from '../../src/mongo/exact.js';

test.each([copyOf, copyOfDocument])('%p keeps key order and types, and shares nothing', (copy) => {
  const [time, id] = [new Date(0), new UUID()];
  const original = {
    nested: orderedDocument([
      ['b', time],
      ['1', id],
    ]),
  };
  const bytes = BSON.serialize(original);
  const copied = copy(original);
  time.setTime(1);
  id.buffer.fill(0);
  expect(BSON.serialize(copied)).toEqual(bytes);
  expect(copied.nested['1']).toBeInstanceOf(UUID);
});

test('a filter that contains itself is left for the driver to report', () => {
  const filter = { $or: [] };
  filter.$or.push(filter, filter);
  expect(copyOf(filter)).toBe(filter);
});

test('options are copied, but not the signal', () => {
  const options = { let: { n: 1 }, signal: new AbortController().signal };
  const copied = copyOfOptions(options);
  options.let.n = 2;
  expect(copied.let).toEqual({ n: 1 });
  expect(copied.signal).toBe(options.signal);
});
