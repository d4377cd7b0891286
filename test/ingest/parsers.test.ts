import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { BSON, ObjectId } from 'mongodb';
import { parseInstant } from '../../src/model/instant.js';
import { Naming } from '../../src/model/naming.js';
import { Calendar, UNITS } from '../../src/model/period.js';
import { readManifest, writeManifest } from '../../src/export/manifest.js';
import { parseConfig } from '../../src/config/schema.js';
import { parseJson, protectJson, revive, toExtendedJson } from '../../src/mongo/extended-json.js';
import { RotateError } from '../../src/index.js';
import { parseAccessLog } from '../../src/ingest/access-log.js';
import { LineIds } from '../../src/ingest/line-ids.js';
import { readLines } from '../../src/ingest/lines.js';
import { readToken, writeToken } from '../../src/query/api/page-token.js';
import { instants, SEEDED } from '../support/arbitraries.js';

const MANY = { ...SEEDED, numRuns: 2000 };
const from = (characters, maxLength = 20) =>
  fc.string({ unit: fc.constantFrom(...characters), maxLength });
const parse = (line) => parseAccessLog(line, 'UTC').document;

function outcome(read) {
  try {
    return read();
  } catch (error) {
    return error;
  }
}

/** The text with one character changed, added or removed. */
const damaged = (text) =>
  fc
    .tuple(fc.nat(text.length - 1), fc.nat(1), fc.string({ maxLength: 1 }))
    .map(([at, cut, added]) => text.slice(0, at) + added + text.slice(at + cut));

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
  ['site:80 h - - [01/Jan/2020:00:00:00 +0000] "-" 200 1', 'extra fields'],
  ['h - - [01/Jan/2020:00:00:00 +0000] "GET /', 'no status'],
])('the log line %s is refused', (line, why) => {
  expect(() => parse(line)).toThrow(why);
});

test('a log line gives back what was written into it', () => {
  const quoted = (text) => `"${text.replace(/["\\]/g, '\\$&')}"`;
  const text = from('ab "\\[]-é😀x2').map((rest) => `t${rest}`);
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
test.each([' ', '\\', '\\"', '"', ' [', '] "', '1', ':1234567890123456', '\\x'])(
  'megabytes of %j are got through',
  (unit) => {
    const filler = unit.repeat(4_000_000 / unit.length);
    const start = 'h - - [01/Jan/2020:00:00:00 +0000] "';
    expect(outcome(() => parse(`h - - [${filler}] "-" 200 1`))).toBeInstanceOf(Error);
    expect(parse(`${start}-" 200 1 "-" "${filler}`).status).toBe(200);
    expect(protectJson(`{"n":12345678901234567,"a":"${filler}`)).toContain('$numberLong');
  },
);

test('lines are the same wherever the chunks are cut', async () => {
  await fc.assert(
    fc.asyncProperty(
      fc.array(from('aé😀 '), { minLength: 1 }),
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

test('JSON integers keep every digit, and strings are left alone', () => {
  fc.assert(
    fc.property(
      fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
      from('":,\\\'1}'),
      (integer, text) => {
        const quoted = `${text}:${integer},`;
        const { a, b } = parseJson(`{"a":${JSON.stringify(quoted)},"b": [ ${integer} ]}`, 'UTC');
        expect([a, String(b[0])]).toEqual([quoted, String(integer)]);
      },
    ),
    MANY,
  );
});

test('JSON comes out as it went in, whatever its keys, numbers and strings', () => {
  const text = from('1.0e:,"\\\'{}[ ', 8).map((value) => JSON.stringify(value));
  const { value } = fc.letrec((tie) => ({
    leaf: fc.oneof(text, fc.constantFrom('20.0', '-0.0', '-7', '0.5', '1e+21', '1e-7', 'null')),
    list: fc.array(tie('leaf'), { maxLength: 150, size: 'max' }).map((items) => `[${items}]`),
    object: fc
      .uniqueArray(
        fc.tuple(
          fc.oneof(
            text,
            fc.nat(9).map((n) => `"${n}"`),
          ),
          tie('value'),
        ),
        { selector: ([key]) => key, maxLength: 4 },
      )
      .map((fields) => `{${fields.map((field) => field.join(':'))}}`),
    value: fc.oneof({ maxDepth: 3 }, tie('leaf'), tie('list'), tie('object')),
  }));
  fc.assert(
    fc.property(value, (json) => {
      expect(toExtendedJson(parseJson(`[${json}]`, 'UTC'))).toBe(`[${json}]`);
    }),
    { ...SEEDED, numRuns: 500 },
  );
});

test('documents are printed as relaxed Extended JSON', () => {
  const leaf = fc.oneof(
    fc.date({ noInvalidDate: true }),
    fc.nat().map((second) => new Date(second * 1000)),
    fc.nat().map((second) => ObjectId.createFromTime(second)),
    fc.constantFrom(NaN, -Infinity, 0.1, -7, null, true, '.000'),
  );
  const key = fc.constantFrom('a', 'b', '__proto__', 'toJSON');
  const document = fc.dictionary(key, fc.oneof(leaf, fc.array(leaf), fc.dictionary(key, leaf)));
  fc.assert(
    fc.property(document, (value) => {
      expect(toExtendedJson(value)).toBe(BSON.EJSON.stringify(value));
    }),
    SEEDED,
  );
});

test('a name that parses is the one name of that archive', () => {
  const suffixes = fc.oneof(
    from('0123W-p', 12),
    damaged('202612-p2-expiring'),
    damaged('2026W53'),
    damaged('20260228'),
  );
  fc.assert(
    fc.property(fc.constantFrom(...UNITS), suffixes, (unit, suffix) => {
      const naming = new Naming('e', new Calendar(unit, 'UTC'));
      const parsed = naming.parse(`e-${suffix}`);
      if (parsed)
        expect(naming.expiring(naming.part(parsed.period, parsed.part), parsed.expiring)).toBe(
          `e-${suffix}`,
        );
    }),
    MANY,
  );
});

test('a size, a duration or a date is read exactly or refused', () => {
  fc.assert(
    fc.property(
      from('0129.-e kKMGBdm', 6),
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

test('a damaged page token is always refused', () => {
  const token = writeToken({}, [new Date(0), 1]);
  expect(readToken({}, token, 2)).toEqual([new Date(0), 1]);
  fc.assert(
    fc.property(fc.oneof(damaged(token), fc.anything()), (other) => {
      if (other !== token) expect(() => readToken({}, other, 2)).toThrow(RotateError);
    }),
    MANY,
  );
});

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

test.each([
  { $numberLong: '9223372036854775808' },
  { $numberInt: '1x' },
  { $numberDouble: 'x' },
  { $date: 1e20 },
  { $oid: 'x' },
])('the value %j is refused', (value) => {
  expect(() => revive({ value }, 'UTC')).toThrow();
});
