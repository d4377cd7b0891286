import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { LineIds } from '../../src/ingest/line-ids.js';
import { readLines } from '../../src/ingest/lines.js';
import { SEEDED, textOf } from '../support/arbitraries.js';

test('lines are the same wherever the chunks are cut', async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.array(textOf('aé😀 '), { minLength: 1 }),
      fc.constantFrom('\n', '\r\n'),
      fc.integer({ min: 1, max: 9 }),
      async (lines, ending, size) => {
        const bytes = Buffer.from(lines.join(ending) + ending);
        const found = [];
        for await (const batch of readLines(
          Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) =>
            bytes.subarray(n * size, (n + 1) * size),
          ),
        ))
          found.push(...batch);
        expect(found).toEqual(lines);
      },
    ),
    { ...SEEDED, numRuns: 300 },
  );
});

test('the ids of imported lines never change, or old files would import twice', () => {
  const ids = new LineIds();
  const id = Buffer.alloc(12);
  expect(['a', 'b', 'a'].map((line) => ids.write(line, 1e12, id, 0) ?? id.toString('hex'))).toEqual(
    ['3b9aca00eab8eca5f8af4824', '3b9aca002322903a14221a2a', '3b9aca00b5c7057b31696dae'],
  );
});
