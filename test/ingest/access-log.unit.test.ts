import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseAccessLog } from '../../src/ingest/access-log.js';
import { protectJson } from '../../src/mongo/extended-json.js';
import { damaged, instants, MANY, outcome, textOf } from '../support/arbitraries.js';

const parse = (line) => parseAccessLog(line, 'UTC').document;

test.each([
  [
    '2001:db8::1 id frank smith [10/Oct/2000:13:55:36 -0330] "POST /a%20b?q=1?2 HTTP/2.0" 404 0 "http://x/" "a \\"b\\" \\x22c\\x22 \\xc3\\xa9" 0.003 "extra"',
    {
      host: '2001:db8::1',
      logname: 'id',
      user: 'frank smith',
      time: new Date('2000-10-10T17:25:36Z'),
      method: 'POST',
      path: '/a%20b',
      query: 'q=1?2',
      protocol: 'HTTP/2.0',
      status: 404,
      response_size: 0,
      referrer: 'http://x/',
      user_agent: 'a "b" "c" é',
      extra: '0.003 "extra"',
    },
  ],
  [
    'h - - [01/Jan/2020:00:00:00 +0000] "-" 408 -',
    { host: 'h', time: new Date('2020-01-01'), status: 408 },
  ],
  [
    'h - - [01/Jan/2020:00:00:00 +0000] "\\x16\\xfe" 400 1 "-" "cut of',
    {
      host: 'h',
      time: new Date('2020-01-01'),
      request: '\\x16\\xfe',
      status: 400,
      response_size: 1,
      user_agent: 'cut of',
    },
  ],
])('the log line %s', (line, document) => {
  expect(parse(line)).toEqual(document);
});

test.each([
  ['h - - [30/Feb/2020:00:00:00 +0000] "-" 200 1', 'not a date'],
  ['h - - [01/Jan/20\0\0h - - [01/Jan/2020:00:00:00 +0000] "-" 200 1', 'extra fields'],
  ['h - - [01/Jan/2020:00:00:00 +0000] "GET /', 'no status'],
])('the log line %s is refused', (line, why) => {
  expect(() => parse(line)).toThrow(why);
});

test.each([
  ['site:80 h - -', { vhost: 'site:80', host: 'h' }],
  ['10.0.0.1:80 h - ann', { vhost: '10.0.0.1:80', host: 'h', user: 'ann' }],
  ['a, b - -', { host: 'a', forwarded_for: ['a', 'b'] }],
  ['a,b - -', { host: 'a', forwarded_for: ['a', 'b'] }],
  ['a, b id ann', { host: 'a', forwarded_for: ['a', 'b'], logname: 'id', user: 'ann' }],
  ['_ a, b, ::1 - -', { vhost: '_', host: 'a', forwarded_for: ['a', 'b', '::1'] }],
  ['- h - -', { host: 'h' }],
  ['site - - -', { vhost: 'site' }],
  ['10.0.0.9 h - -', { prefix: '10.0.0.9', host: 'h' }],
  ['Jan  1 00:00:00 web nginx: h - -', { prefix: 'Jan  1 00:00:00 web nginx:', host: 'h' }],
])('a log line that begins %s', (start, fields) => {
  expect(parse(`${start} [01/Jan/2020:00:00:00 +0000] "-" 200 -`)).toEqual({
    ...fields,
    time: new Date('2020-01-01'),
    status: 200,
  });
});

test('a log line gives back what was written into it', () => {
  const quoted = (text) => `"${text.replace(/["\\]/g, '\\$&')}"`;
  const text = textOf('ab "\\[]-é😀x2').map((rest) => `t${rest}`);
  fc.assert(
    fc.property(
      fc.ipV6(),
      instants,
      text,
      text,
      text,
      fc.nat(),
      (host, instant, path, referrer, user_agent, response_size) => {
        const time = new Date(instant - (instant % 1000));
        const [, day, month, year, clock] = new Date(+time + 5.75 * 3_600_000)
          .toUTCString()
          .split(' ');
        const line = `${host} - - [${day}/${month}/${year}:${clock} +0545] ${quoted(`GET ${path} HTTP/1.1`)} 200 ${response_size} ${quoted(referrer)} ${quoted(user_agent)}`;
        expect(parse(line)).toEqual({
          host,
          time,
          method: 'GET',
          path,
          protocol: 'HTTP/1.1',
          status: 200,
          response_size,
          referrer,
          user_agent,
        });
      },
    ),
    MANY,
  );
});

test('a damaged log line gives a valid time or a reason', () => {
  fc.assert(
    fc.property(
      damaged('h - u [01/Jan/2020:00:00:00 +0000] "GET /a?b HTTP/1.1" 200 1 "r" "a"'),
      (line) => {
        const result = outcome(() => parse(line));
        expect(
          result instanceof Error
            ? ['Error', 'RotateError'].includes(result.name)
            : Number.isFinite(+result.time),
        ).toBe(true);
      },
    ),
    MANY,
  );
});

// At this length, anything slower than linear would never end.
test.each([' ', ', ', '\\', '\\"', '"', ' [', '] "', '1', ':1234567890123456', '\\x'])(
  'megabytes of %j are got through',
  (unit) => {
    const filler = unit.repeat(4_000_000 / unit.length);
    const start = 'h - - [01/Jan/2020:00:00:00 +0000] "';
    expect(outcome(() => parse(`h - - [${filler}] "-" 200 1`))).toBeInstanceOf(Error);
    expect(outcome(() => parse(`site ${filler} - - [no] "-" 200 1`))).toBeInstanceOf(Error);
    expect(parse(`${start}-" 200 1 "-" "${filler}`).status).toBe(200);
    expect(protectJson(`{"n":12345678901234567,"a":"${filler}`)).toContain('$numberLong');
  },
);
