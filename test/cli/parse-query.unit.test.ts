import { expect, test } from '@jest/globals';
import { parseFilter, parsePipeline } from '../../src/cli/parse-query.js';
import { toExtendedJson } from '../../src/mongo/to-json.js';

const read = async (text) => toExtendedJson(await parseFilter(text, 'UTC'));

test('comments and deep indentation change no value and no order of keys', async () => {
  const text = `// Don't lose a digit.\r\n{ b: /* it's long */ 9007199254740993 // "\r\n,${' '.repeat(99)}404: 'http://a/*b*/'};\r\n`;
  expect(await read(text)).toBe('{"b":{"$numberLong":"9007199254740993"},"404":"http://a/*b*/"}');
  expect(await read('{"a": 20.0} // a double')).toBe('{"a":20.0}');
});

test('slashes in a regular expression begin no comment', async () => {
  expect(await parseFilter(String.raw`{a: /^https?:\/\//, b: /[/*]/} // c`, 'UTC')).toEqual({
    a: /^https?:\/\//,
    b: /[/*]/,
  });
  const body = String.raw`function (url) { return /:\/\//.test(url); }`;
  expect(await parseFilter(`{$where: ${body}}`, 'UTC')).toEqual({ $where: body });
});

test.each(['// only this', '{} /* unclosed', '{a: 1}\n{b: 2}', ';'])('%j is no filter', (text) =>
  expect(read(text)).rejects.toThrow('cannot be read'),
);

test('an error in a text of several lines names the line', () =>
  expect(parsePipeline('\n/* a\nb */ [\n{$match: {a 1}}\n]', 'UTC')).rejects.toThrow('at line 4)'));
