import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { BSON } from 'mongodb';
import { timeCodec } from '../../src/model/time-codec.js';
import { TimeOrder } from '../../src/query/plan/time-order.js';
import { inTimeOrder } from '../../src/query/run/exports/in-time-order.js';
import { SEEDED } from '../support/arbitraries.js';

test('blocks come out in time order, each row once, however little memory there is', async () => {
  const blocks = fc.array(fc.array(fc.nat(12), { minLength: 1, maxLength: 8 }), { maxLength: 8 });
  const direction = fc.constantFrom(1, -1);
  await fc.assert(
    fc.asyncProperty(
      blocks,
      direction,
      fc.nat(3000),
      fc.boolean(),
      async (times, way, budget, hasSpans) => {
        const firstOf = (block) => block && way * Math.min(...block.map((time) => way * time));
        const sorted = times.toSorted((a, b) => way * (firstOf(a) - firstOf(b)));
        async function* pass() {
          let n = 0;
          for (const [position, block] of sorted.entries()) {
            const rows = block.map((time) =>
              Buffer.from(BSON.serialize({ n: n++, time: new Date(time) })),
            );
            yield { rows, next: hasSpans ? firstOf(sorted[position + 1]) : undefined };
          }
        }
        const found = [];
        for await (const rows of inTimeOrder(pass, new TimeOrder(timeCodec('time'), way), budget))
          found.push(...rows.map((row) => BSON.deserialize(row)));
        expect(found.map(({ time }) => +time)).toEqual(times.flat().sort((a, b) => way * (a - b)));
        expect(new Set(found.map(({ n }) => n)).size).toBe(found.length);
      },
    ),
    { ...SEEDED, numRuns: 300 },
  );
});
