import { expect, test } from '@jest/globals';
import { timeCodec } from '../../src/model/time-codec.js';

test('ObjectId bounds hold from 1970 to beyond 2038', () => {
  const time = timeCodec('_id');
  const instant = Date.parse('2050-06-01T00:00:00Z');
  expect(time.instantOf(time.bound(instant))).toBe(instant);
  expect(time.instantOf(time.bound(-5000))).toBe(0);
  expect(String(time.bound(Date.parse('3000-01-01')))).toBe('f'.repeat(24));
});
