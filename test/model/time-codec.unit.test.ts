import { describe, expect, test } from '@jest/globals';
import { Decimal128, Double, Long } from 'mongodb';
import { timeCodec } from '../../src/model/time-codec.js';

test('ObjectId bounds hold from 1970 to beyond 2038', () => {
  const time = timeCodec('_id');
  const instant = Date.parse('2050-06-01T00:00:00Z');
  expect(time.instantOf(time.bound(instant))).toBe(instant);
  expect(time.instantOf(time.bound(-5000))).toBe(0);
  expect(String(time.bound(Date.parse('3000-01-01')))).toBe('f'.repeat(24));
});

describe.each([
  ['millis', 1],
  ['seconds', 1000],
])('%s', (format, unit) => {
  const time = timeCodec('time', format);
  const instant = Date.UTC(2026, 1);
  const whole = instant / unit;

  test('any type of number is a time, and no fraction is rounded into the next period', () => {
    const exact = [
      whole,
      BigInt(whole),
      Long.fromNumber(whole),
      new Double(whole),
      new Decimal128(`${whole}.0`),
    ];
    expect(exact.map((value) => time.instantOf(value))).toEqual(exact.map(() => instant));
    const below = [whole * (1 - 2 ** -53), new Decimal128(`${whole - 1}.${'9'.repeat(20)}`)];
    expect(below.map((value) => time.instantOf(value))).toEqual([instant - 1, instant - 1]);
  });

  test('a bound is read back as the same millisecond', () => {
    const instants = Array.from({ length: 2000 }, (_, offset) => instant + offset);
    expect(instants.map((one) => time.instantOf(time.bound(one)))).toEqual(instants);
  });

  test('a number in another unit has no time', () => {
    const others = [
      whole / 1000,
      whole * 1000,
      0,
      -1,
      NaN,
      Infinity,
      new Decimal128('NaN'),
      `${whole}`,
      new Date(instant),
      [whole],
    ];
    expect(others.filter((value) => time.instantOf(value) !== undefined)).toEqual([]);
  });
});

describe('iso', () => {
  const time = timeCodec('time', 'iso', 'Europe/Paris');

  test.each([
    ['2026-01-31', '2026-01-30T23:00:00Z'],
    ['2026-01-31 23:30', '2026-01-31T22:30:00Z'],
    ['2026-01-31T23:30:05.25-05:00', '2026-01-31T22:30:05.250Z'],
    ['2026-03-29T12:00:00Z', '2026-03-29T10:00:00Z'],
    ['2026-01-31T23:59:60Z', '2026-01-31T22:59:00Z'],
  ])('%s is read as written, in the zone', (text, instant) => {
    expect(time.instantOf(text)).toBe(Date.parse(instant));
  });

  test.each([
    ['^2026-01', '202601'],
    ['^2026-01-31T1[0-2]', '20260131'],
    ['^2026-0[12]', '2026'],
    ['^2026-01?', '2026'],
    ['^2026-01|-02', undefined],
    ['2026-01', undefined],
  ])('the pattern %s is confined to the period %s', (source, key) => {
    expect(time.rangeOfPattern(source)?.key).toBe(key);
  });

  test('exactly the real dates are times', () => {
    const pad = (number) => String(number).padStart(2, '0');
    const texts = [1900, 2000, 2024, 2026].flatMap((year) =>
      Array.from(
        { length: 14 * 33 },
        (_, n) => `${year}-${pad(n % 14)}-${pad(Math.floor(n / 14))}`,
      ),
    );
    expect(texts.filter((text) => time.instantOf(text) !== undefined)).toEqual(
      texts.filter((text) => new Date(text).toJSON()?.startsWith(text)),
    );
  });
});
