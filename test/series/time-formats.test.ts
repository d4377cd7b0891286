import { describe, expect, test } from '@jest/globals';
import { Decimal128 } from 'mongodb';
import { rotatingCollection } from '../../src/index.js';
import {
  actions,
  allDocuments,
  attention,
  counts,
  freshDatabase,
  keep,
  names,
  rotatorAt,
  rotatorOf,
  scratchFolder,
  utc,
} from '../support/database.js';
import { cli, lines } from '../support/processes.js';
import { OTHER_FORMATS, stored, TIME_FORMATS } from '../support/time-formats.js';

const MID_MONTHS = ['2026-01-15', '2026-02-15', '2026-03-15'];
const NOW = '2026-04-10';
const NO_TIMES = {
  millis: [1768435200, 1768435200000000, 0, NaN, -Infinity, '1768435200000', utc('2026-01-15')],
  seconds: [1768435200000, 17, -1, NaN, Infinity, new Decimal128('NaN'), '2026-01-15'],
  iso: ['', '12/25/2025', '1768435200', '2026-01-1', '2026-02-30', '2025/06/01', 1768435200],
};

const insert = (db, times, name = 'events') =>
  db.collection(name).insertMany(times.map((time) => ({ time })));
const timesAs = (format, texts) => texts.map((text) => stored(format, utc(text)));
const skipped = async (cursor) =>
  (await cursor.explain()).collections.filter(({ read }) => !read).map(({ name }) => name);
const failure = (report) =>
  report.then(
    ({ series }) => series[0].error,
    (error) => error,
  );

describe.each(OTHER_FORMATS)('with timeFormat %s', (timeFormat) => {
  const at = (text) => stored(timeFormat, utc(text));

  async function rotated(settings = {}) {
    const db = freshDatabase();
    await insert(db, MID_MONTHS.map(at));
    await rotatorAt(db, NOW, { timeFormat, ...settings }).runOnce();
    return db;
  }

  test('archives are fenced and skipped, and writes keep a document in its period', async () => {
    const db = await rotated();
    await expect(insert(db, [at('2026-02-01')], 'events-202601')).rejects.toThrow('validation');
    const events = rotatingCollection(db, 'events');
    const february = { time: { $gte: at('2026-02-01'), $lt: at('2026-02-20') } };
    expect(await skipped(events.find(february))).toEqual(['events-202601', 'events-202603']);
    await events.updateOne(february, { $set: { time: at('2026-02-16') } });
    await expect(events.updateOne(february, { $set: { time: at('2026-03-01') } })).rejects.toThrow(
      'out of the period',
    );
    await rotatorAt(db, NOW).hold('2026-02');
    await expect(events.deleteMany({})).rejects.toMatchObject({ code: 'HELD' });
    expect(await events.distinct('time')).toEqual(
      ['2026-01-15', '2026-02-16', '2026-03-15'].map(at),
    );
    expect(actions(await rotatorAt(db, NOW).runOnce())).toEqual([]);
  });

  test('what is no time in this format outlives every retention', async () => {
    const db = await rotated();
    const odd = NO_TIMES[timeFormat];
    await insert(db, odd);
    await db.collection('events-202602').insertMany(
      odd.map((time) => ({ time })),
      { bypassDocumentValidation: true },
    );
    const rotator = rotatorAt(db, '2027-06-10', keep(1, { pauseAbove: false }));
    await rotator.runOnce();
    expect(await counts(db)).toEqual({ events: 0, 'events-unfiled': 2 * odd.length });
    expect((await rotator.status()).series[0]).toMatchObject({
      undated: 2 * odd.length,
      pastRetention: 0,
    });
  });

  test.each(['directory', 'database'])(
    'exports to a %s are skipped, erased from and restored',
    async (kind) => {
      const other = freshDatabase();
      const exportTo = { [kind]: kind === 'directory' ? scratchFolder() : other.databaseName };
      const db = await rotated();
      await insert(db, [at('2026-01-20')], 'events-202601');
      const rotator = rotatorAt(db, NOW, { ...keep(1), exportTo });
      await rotator.prune();
      expect(await names(db)).toEqual(['events', 'events-202603']);
      await rotator.erase({ time: at('2026-01-20') }, { yes: true });

      const events = rotatingCollection(db, 'events', { includeExports: true });
      const { exports } = await events.find({ time: at('2026-02-15') }).explain();
      expect(exports.map(({ read }) => read)).toEqual([false, true]);
      expect(
        await events
          .find()
          .sort({ time: 1 })
          .map(({ time }) => time)
          .toArray(),
      ).toEqual(MID_MONTHS.map(at));
      await rotator.restore('2026-01');
      expect(await db.collection('events-202601').distinct('time')).toEqual([at('2026-01-15')]);
    },
  );

  test('the command takes the flag, records it, and reads by --from and --to', async () => {
    const db = freshDatabase();
    await insert(
      db,
      ['2026-01-31T23:59:59.999', '2026-02-01', '2026-02-28T12:00:00', '2026-03-01'].map(at),
    );
    const february = ['count', '--from', '2026-02', '--to', '2026-03'];
    expect((await cli(db, february)).stderr).toContain(`--time-format) to ${timeFormat}.`);
    expect(await cli(db, ['rotate', '--time-format', timeFormat])).toMatchObject({ code: 0 });
    const [count, last] = await Promise.all([cli(db, february), cli(db, ['tail', '-n', '1'])]);
    expect(lines(count)).toEqual(['2']);
    expect(lines(last)).toEqual([expect.stringContaining(String(at('2026-03-01')))]);
  });

  test('keepLast keeps the newest, and ttl refuses the format', async () => {
    const db = freshDatabase();
    await db
      .collection('c')
      .insertMany(MID_MONTHS.toReversed().map((text) => ({ k: 1, time: at(text) })));
    await rotatorOf(db, {
      policy: 'keepLast',
      by: 'k',
      keep: 1,
      timeField: 'time',
      timeFormat,
    }).prune({ yes: true });
    expect(await allDocuments(db)).toMatchObject([{ time: at('2026-03-15') }]);
    expect(() => rotatorOf(db, { policy: 'ttl', expireAfter: '1d', timeFormat })).toThrow(
      'a TTL index expires only Dates',
    );
  });
});

test.each(TIME_FORMATS)(
  '%s under any other format is refused, with the setting to use',
  async (format) => {
    const db = freshDatabase();
    await insert(db, timesAs(format, MID_MONTHS));
    for (const timeFormat of TIME_FORMATS.filter((other) => other !== format)) {
      expect(await failure(rotatorAt(db, NOW, { timeFormat, ...keep(1) }).runOnce())).toMatchObject(
        {
          code: 'CONFIG',
          message: expect.stringContaining(`Set timeFormat (or --time-format) to ${format}.`),
        },
      );
    }
    expect(await counts(db)).toEqual({ events: 3 });
  },
);

test('a writer that turns to another unit is reported', async () => {
  const db = freshDatabase();
  const rotator = rotatorAt(db, NOW, { timeFormat: 'millis', ...keep(1) });
  await insert(db, timesAs('millis', [NOW]));
  await rotator.runOnce();
  await insert(db, timesAs('seconds', Array(1100).fill(NOW)));
  expect(attention(await rotator.runOnce())).toMatchObject([{ kind: 'undated' }]);
});

test('a time under another name is pointed out with its format', async () => {
  const db = freshDatabase();
  await db
    .collection('events')
    .insertOne({ _id: 1, ts: 1768435200.25, size: 5e8, at: { day: '2026-01-15' } });
  const { message } = await failure(rotatorAt(db, NOW).runOnce());
  expect(message.match(/"[\w.]+" with timeFormat \w+/g)).toEqual([
    '"ts" with timeFormat seconds',
    '"at.day" with timeFormat iso',
  ]);
});

test('a format is changed only on purpose, and the old documents are kept', async () => {
  const db = freshDatabase();
  await insert(db, timesAs('seconds', MID_MONTHS));
  await rotatorAt(db, NOW, { timeFormat: 'seconds', ...keep(12) }).runOnce();
  await insert(db, timesAs('millis', ['2025-01-01', '2026-04-02', '2026-04-03']));
  const changed = rotatorAt(db, '2026-05-10', { timeFormat: 'millis', ...keep(12) });
  expect((await failure(changed.runOnce())).message).toMatch(
    /has timeFormat seconds, .* millis.*--change-calendar/,
  );
  await changed.rotate({ changeCalendar: true });
  const events = rotatingCollection(db, 'events');
  expect(await events.countDocuments({ time: stored('seconds', utc('2026-01-15')) })).toBe(1);
  expect(attention(await changed.runOnce())).toContainEqual(
    expect.objectContaining({
      message: expect.stringContaining('time format has changed from seconds to millis'),
    }),
  );
  expect(await events.countDocuments()).toBe(6);
  await changed.prune({ yes: true });
  expect(await events.countDocuments()).toBe(5);
});

test('an ISO string is filed by its date as written, whatever its offset and the zone', async () => {
  const db = freshDatabase();
  const january = [
    '2026-01-01',
    '2026-01-01 00:00:00',
    '2026-01-01T00:30:00+09:00',
    '2026-01-31T23:30:00-05:00',
  ];
  await insert(db, [...january, '2026-02-01T00:00:00+14:00']);
  const rotator = rotatorAt(db, NOW, { timeFormat: 'iso', timezone: 'Europe/Paris' });
  await rotator.runOnce();
  expect(await db.collection('events-202601').distinct('time')).toEqual(january);
  const events = rotatingCollection(db, 'events');
  expect(await skipped(events.find({ time: { $gte: '2026-01', $lt: '2026-02' } }))).toEqual([
    'events-202602',
  ]);
  for (const time of [/^2026-01/, { $regex: '^2026-01-31' }])
    expect(await skipped(events.find({ time }))).toEqual(['events-202602']);
  expect(await skipped(events.find({ time: { $regex: '^2026-01', $options: 'm' } }))).toEqual([]);
  expect((await rotator.check()).series[0].findings).toContainEqual({
    level: 'note',
    message: expect.stringContaining('as if in Europe/Paris'),
  });
});

test('strings of the open period stay in an archive behind a fence of whole days', async () => {
  const db = freshDatabase();
  await insert(db, ['2026-03-15', '2026-04-01 09:00:00', '2026-04-01T00:00:01Z'], 'events-202603');
  await rotatorAt(db, NOW, { timeFormat: 'iso' }).runOnce();
  const events = rotatingCollection(db, 'events');
  expect(await events.countDocuments({ time: { $gte: '2026-04-01 08' } })).toBe(2);
  expect(await skipped(events.find({ time: { $gte: '2026-04-02' } }))).toEqual(['events-202603']);
});

test('--from and --to within a day find times after a T and after a space', async () => {
  const db = freshDatabase();
  await insert(
    db,
    ['T', ' '].flatMap((mark) =>
      ['09', '10', '11', '12'].map((hour) => `2026-01-15${mark}${hour}:00:00`),
    ),
  );
  const range = ['--from', '2026-01-15T10:00', '--to', '2026-01-15T12:00'];
  const filter = '{$or: [{time: /1[02]:00:00/}, {time: /09:/}]}';
  expect(lines(await cli(db, ['count', filter, '--time-format', 'iso', ...range]))).toEqual(['2']);
});
