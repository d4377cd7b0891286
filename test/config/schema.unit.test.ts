import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseConfig } from '../../src/config/schema.js';
import { RotateError } from '../../src/index.js';
import { parseInstant } from '../../src/model/instant.js';
import { damaged, MANY, outcome, textOf } from '../support/arbitraries.js';

test('a size, a duration or a date is read exactly or refused', () => {
  fc.assert(
    fc.property(
      textOf('0129.-e kKMGBdm', 6),
      fc.oneof(damaged('2026-01-31 12:00:00+01:00'), fc.string()),
      (text, date) => {
        const sizes = outcome(
          () => parseConfig({ collections: { e: { maxSize: text } } }).series[0].maxSize,
        );
        if (!(sizes instanceof RotateError))
          expect(sizes).toBe(
            Math.floor(parseFloat(text) * 1024 ** ('kmg'.indexOf(text.at(-2).toLowerCase()) + 1)),
          );
        const seconds = outcome(
          () =>
            parseConfig({ collections: { e: { policy: 'ttl', expireAfter: text } } }).series[0]
              .expireAfter,
        );
        if (!(seconds instanceof RotateError))
          expect(seconds).toBeCloseTo(parseFloat(text) * { d: 86_400, m: 60 }[text.at(-1)]);
        const time = outcome(() => parseInstant(date, 'UTC'));
        expect(time instanceof RotateError || Number.isFinite(+time)).toBe(true);
      },
    ),
    MANY,
  );
});

test.each([
  [{ events: { retension: {} } }, 'collections.events: unknown key "retension"'],
  [{ events: { timezone: 'Mars/Olympus' } }, 'unknown zone "Mars/Olympus"'],
  [{ events: { maxSize: '5 parsecs' } }, 'maxSize: write a size like'],
  [{ events: { period: 'fortnight' } }, 'write day, week, month or year'],
  [{ events: { retention: { periods: 0 } } }, 'keep at least 1'],
  [{ events: { policy: 'ttl', expireAfter: '3M' } }, 'write a duration like'],
  [{ events: { policy: 'fifo' } }, 'use rotate, ttl, capped or keepLast'],
  [{ events: { view: 'events-202601' } }, 'name of an archive'],
  [{ 'system.users': {} }, 'reserved'],
])('the configuration %j is refused', (collections, message) => {
  expect(() => parseConfig({ collections })).toThrow(message);
});

const withS3 = (s3) => parseConfig({ collections: { events: { exportTo: { s3 } } } });

test('an S3 prefix is a folder, and an endpoint has no closing slash', () => {
  expect(
    withS3({ bucket: 'abc', prefix: '/a/b', endpoint: 'http://minio:9000/' }).series,
  ).toMatchObject([
    { exportTo: { s3: { bucket: 'abc', prefix: 'a/b/', endpoint: 'http://minio:9000' } } },
  ]);
});

test.each([
  [{}, 's3.bucket: it is missing; name the bucket'],
  ['s3://abc', 's3: write it like { bucket'],
  [{ bucket: 's3://abc/prod' }, 'a path goes in prefix'],
  [{ bucket: 'abc', prefix: 'a/../b' }, 's3.prefix: write a path'],
  [{ bucket: 'abc', region: 'EU (Ireland)' }, 's3.region: write a region'],
  [{ bucket: 'abc', endpoint: 'minio:9000' }, 's3.endpoint: write a URL'],
  [{ bucket: 'abc', endpoint: 'http://me:hunter2@minio' }, 'set AWS_ACCESS_KEY_ID'],
  [{ bucket: 'abc', endpoint: 'http://minio?token=hunter2' }, 'set AWS_ACCESS_KEY_ID'],
  [{ bucket: 'abc', secretAccessKey: 'hunter2' }, 'set AWS_ACCESS_KEY_ID'],
])('exportTo.s3 %j is refused, and no secret is quoted', (s3, message) => {
  expect(() => withS3(s3)).toThrow(message);
  expect(() => withS3(s3)).not.toThrow('hunter2');
});
