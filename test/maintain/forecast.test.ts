import { expect, test } from '@jest/globals';
import { BSON } from 'mongodb';
import { stripVTControlCharacters } from 'node:util';
import { statusLines } from '../../src/cli/status-text.js';
import { createRotator } from '../../src/index.js';
import { freshDatabase, insertTimes, scratchFolder, utc } from '../support/database.js';

const HOUR = 3_600_000;
const NOW = utc('2026-04-16');
const A_MONTH = (24 * 365.25) / 12;

/** A document an hour, in the collection that `nameOf` gives. */
async function hourly(from, to = '2026-04-16', nameOf = (_month) => 'events') {
  const db = freshDatabase();
  const byName = new Map();
  for (let ms = +utc(from); ms < +utc(to); ms += HOUR) {
    const time = new Date(ms);
    const name = nameOf(time.toISOString().slice(0, 7).replace('-', ''));
    byName.set(name, [...(byName.get(name) ?? []), { time }]);
  }
  for (const [name, documents] of byName) await db.collection(name).insertMany(documents);
  return db;
}
const inMonths = (month) => (month === '202604' ? 'events' : `events-${month}`);

async function statusOf(db, events) {
  const rotator = createRotator(db, { collections: { events } }, { clock: () => NOW });
  const [status] = (await rotator.status()).series;
  expect(status.error).toBeUndefined();
  return { ...status.forecast, text: stripVTControlCharacters(statusLines(status).join('\n')) };
}

test('a series levels off at its retention and one live period, or at maxSize', async () => {
  const db = await hourly('2026-02-10', undefined, inMonths);
  const size = BSON.calculateObjectSize(await db.collection('events').findOne());
  const exportTo = { directory: scratchFolder(), keepPeriods: 36 };
  const kept = await statusOf(db, { retention: { periods: 11 }, exportTo });
  expect(kept).toMatchObject({
    perDay: { documents: 24, bytes: 24 * size },
    limit: 'periods',
    peak: { documents: 12 * A_MONTH, bytes: 12 * A_MONTH * size },
  });
  expect(kept.exports.documents / A_MONTH).toBeCloseTo(25);
  expect(kept.text).toMatch(/Forecast +levels off at about 308.2 KB, around 2027-02-10\n +exports/);

  const maxSize = 2400 * size;
  expect(await statusOf(db, { retention: { periods: 11, maxSize } })).toMatchObject({
    limit: 'maxSize',
    days: 100,
    peak: { bytes: maxSize },
  });
  // The live collection stays, however large.
  expect((await statusOf(db, { retention: { maxSize: 1024 } })).days).toBe(30.4);

  const unbounded = await statusOf(db, {});
  expect(unbounded.peak).toBeUndefined();
  expect(unbounded.text).toContain('never levels off without a retention: 308.2 KB more each year');
});

test('old documents and stray dates leave the rate as it is', async () => {
  const [adopted, young] = [await hourly('2025-10-01'), await hourly('2026-04-01')];
  await insertTimes(young, 'events', '1970-01-01', '2026-01-05', '2099-01-01');
  await insertTimes(young, 'events-202602', '2026-02-02');
  for (const db of [adopted, young])
    expect((await statusOf(db, { retention: { periods: 12 } })).perDay.documents).toBe(24);
});

test('a TTL collection levels off at its expiry', async () => {
  const db = await hourly('2026-04-06');
  expect(await statusOf(db, { policy: 'ttl', expireAfter: '30d' })).toMatchObject({
    limit: 'expireAfter',
    peak: { documents: 720 },
    reachedAt: utc('2026-05-06'),
  });
});

test.each([
  ['too new', '2026-04-11', '2026-04-16'],
  ['quiet', '2026-01-01', '2026-02-01'],
  ['too small', '2026-04-08', '2026-04-12'],
])('a series that is %s gets no forecast', async (_why, from, to) => {
  const status = await statusOf(await hourly(from, to), { retention: { periods: 12 } });
  expect(status).toEqual({ text: expect.not.stringMatching(/Forecast|Growth/) });
});
