import { expect, test } from '@jest/globals';
import { seededRandom } from '../../scripts/access-events.js';
import { isoText } from '../../src/model/iso-text.js';

test('a date is written as toISOString writes it, whichever came before', () => {
  const random = seededRandom(1);
  const dates = [0, Date.UTC(2026, 0), Date.UTC(10_000, 0), Date.UTC(-1, 0), 8.64e15, -8.64e15]
    .flatMap((midnight) => [
      ...[0, -1, 0, 86_399_999, 86_400_000].map((offset) => midnight + offset),
      ...Array.from({ length: 500 }, () => midnight + (random() - 0.5) * 2e8),
    ])
    .map((instant) => new Date(instant))
    .filter((date) => !Number.isNaN(+date));
  expect(dates.map(isoText)).toEqual(dates.map((date) => date.toISOString()));
});
