import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { RotateError } from '../../src/index.js';
import { readPosition, writeToken } from '../../src/query/api/page-token.js';
import { damaged, MANY } from '../support/arbitraries.js';

test('a damaged page token is always refused', () => {
  const token = writeToken({}, [new Date(0), 1]);
  expect(readPosition({}, token, 2).values).toEqual([new Date(0), 1]);
  fc.assert(
    fc.property(fc.oneof(damaged(token), fc.anything()), (other) => {
      if (other !== token) expect(() => readPosition({}, other, 2)).toThrow(RotateError);
    }),
    MANY,
  );
});
