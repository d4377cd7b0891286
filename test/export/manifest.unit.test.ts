import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { readManifest, writeManifest } from '../../src/export/manifest.js';
import { damaged, MANY, outcome } from '../support/arbitraries.js';

test('a damaged manifest is refused, unless it still says the same', () => {
  const text = writeManifest({
    database: 'logs',
    collection: 'e-202601',
    period: '202601',
    count: 10,
    bytes: 200,
    crcSum: 5,
  });
  fc.assert(
    fc.property(damaged(text), (other) => {
      const result = outcome(() => readManifest(other));
      if (!result.stack) expect(result).toEqual(readManifest(text));
    }),
    MANY,
  );
});
