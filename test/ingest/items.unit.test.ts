import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { LineIds } from '../../src/ingest/line-ids.js';
import { parseJsonItem } from '../../src/ingest/json-item.js';
import { readItems } from '../../src/ingest/read-items.js';
import { SEEDED, textOf } from '../support/arbitraries.js';

async function read(chunks) {
  const items = [];
  async function* input() {
    yield* chunks;
  }
  for await (const batch of readItems(input())) items.push(...batch);
  return items;
}

function itemsOf(text, size = 7) {
  const bytes = Buffer.from(text);
  const length = Math.ceil(bytes.length / size);
  return read(Array.from({ length }, (_, n) => bytes.subarray(n * size, (n + 1) * size)));
}

const savedAs = fc.record({
  start: fc.constantFrom('', '\ufeff', '\0\0\0'),
  ending: fc.constantFrom('\n', '\r\n'),
  size: fc.integer({ min: 1, max: 40 }),
});

test('lines are the same wherever the chunks are cut', async () => {
  const lines = fc.array(textOf('aé😀 ').map((text) => `a${text}z`));
  await fc.assert(
    fc.asyncProperty(lines, savedAs, async (texts, { start, ending, size }) => {
      expect(await itemsOf(start + texts.join(ending) + ending, size)).toMatchObject(
        texts.map((text, index) => ({ text, line: index + 1 })),
      );
    }),
    { ...SEEDED, numRuns: 300 },
  );
});

test('JSON objects are the same however they are laid out', async () => {
  const compact = (value) => JSON.stringify(value);
  const pretty = (value) => JSON.stringify(value, null, '\t');
  const layouts = fc.constantFrom(
    compact,
    pretty,
    (all) => pretty(all).replaceAll('\t', ''),
    (all) => all.map(compact).join(''),
    (all) => all.map(compact).join('\n'),
    (all) => all.map(compact).join(',\n'),
    (all) => all.map(pretty).join('\n'),
    (all) => `[${all.map(pretty).join(',\n')}]`,
    (all) => `[\n${all.map(compact).join(',\n')}\n]\n`,
    (all) => all.map((one) => compact([one])).join('\n'),
  );
  const text = textOf('a{}[],:"\\ \n/é😀');
  const objects = fc.array(
    fc.dictionary(
      text,
      fc.oneof(text, fc.integer(), fc.array(fc.dictionary(text, text), { maxLength: 2 })),
      { maxKeys: 3 },
    ),
    { maxLength: 4 },
  );
  await fc.assert(
    fc.asyncProperty(objects, layouts, savedAs, async (all, layout, { start, ending, size }) => {
      const items = await itemsOf(start + layout(all).replaceAll('\n', ending), size);
      expect(items.map((item) => item.unreadable ?? compact(JSON.parse(item.text)))).toEqual(
        all.map(compact),
      );
    }),
    { ...SEEDED, numRuns: 500 },
  );
});

test.each([
  ['[{"a":1},5,"x,y",{"a":2}]', ['{"a":1}', /not a JSON object/, /not a JSON object/, '{"a":2}']],
  ['[{"a":1},{"a":', ['{"a":1}', /not closed/]],
  ['[{"a":1},', ['{"a":1}', /ends inside its array/]],
  ['{\n "a": "cut\n{\n "a": 2\n}', [/not closed/, '{ "a": 2 }']],
  ['{\n "a": [\n  {"b":1},\n{\n "a": 2\n}', [/not closed/, '{ "a": 2 }']],
  ['// a [note\n[{"a":1}]', [/not a JSON object/, '{"a":1}']],
  ['{"a":\n{"a":2}\n{"a":3}', ['{"a":', '{"a":2}', '{"a":3}']],
  ['[15/Jan] x\n{"a":2}', ['[15/Jan] x', '{"a":2}']],
])('a fault in %j costs no other document', async (text, expected) => {
  expect((await itemsOf(text)).map((item) => item.text ?? item.unreadable)).toEqual(
    expected.map((item) => (item instanceof RegExp ? expect.stringMatching(item) : item)),
  );
});

test('only a document is limited to 16 MB, and not an array or a run of NUL bytes', async () => {
  const times = (chunk) => Array(17).fill(chunk);
  const megabyte = Buffer.alloc(2 ** 20, 'x');
  const element = Buffer.from(`{"a":"${megabyte}"},`);
  const array = [
    Buffer.from('['),
    ...times(element),
    Buffer.from('{"a":"'),
    ...times(megabyte),
    Buffer.from('"},{}]'),
  ];
  expect((await read(array)).map((item) => item.unreadable ?? item.text.length)).toEqual([
    ...times(2 ** 20 + 8),
    'it is longer than 16 MB',
    2,
  ]);
  const hole = times(Buffer.alloc(2 ** 20));
  expect(await read([...hole, Buffer.from('a\n'), ...hole, Buffer.from('b')])).toEqual([
    { line: 1, text: 'a' },
    { line: 2, text: 'b' },
  ]);
});

test('NaN and Infinity are doubles, except in a string', () => {
  const text = '{"a":NaN,"b":[-Infinity],"c":"\\" NaN"}';
  const { a, b, c } = parseJsonItem({ text }, 'UTC').document;
  expect([a.value, b[0].value, c]).toEqual([NaN, -Infinity, '" NaN']);
});

test.each([
  ['{"a":1,}', 'take out the comma'],
  ["{'a':1}", 'double quotes'],
  ['{ "_id" : ObjectId("0") }', 'mongoexport'],
])('%s is refused with its cause', (text, fix) => {
  expect(() => parseJsonItem({ text }, 'UTC')).toThrow(fix);
});

test('the ids of imported lines never change, or old files would import twice', () => {
  const ids = new LineIds();
  const id = Buffer.alloc(12);
  expect(['a', 'b', 'a'].map((line) => ids.write(line, 1e12, id, 0) ?? id.toString('hex'))).toEqual(
    ['3b9aca00eab8eca5f8af4824', '3b9aca002322903a14221a2a', '3b9aca00b5c7057b31696dae'],
  );
});
