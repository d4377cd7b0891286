import type { Document } from 'mongodb';
import { readFile, stat } from 'node:fs/promises';
import type { ErrorCode } from 'yaml';
import { isPlainObject } from '../documents.js';
import { messageOf, RotateError } from '../errors.js';

const LARGEST_FILE = 2 ** 20;

const QUOTE_IT = "put a value that begins with a sign such as * & ! @ % or ` in 'quotes'";
const ONE_A_LINE =
  'write each key on a line of its own as "key: value", lined up with its neighbours, and put a value that has ": " in quotes';
const CLOSE_IT =
  'close each quote and bracket, put commas between the items in brackets, and line the keys up';

/** The library's own messages can quote the file, and so a password. */
const YAML_FIXES: Partial<Record<ErrorCode, string>> = {
  BAD_ALIAS: QUOTE_IT,
  BAD_DQ_ESCAPE: "put a text that has a backslash, as a Windows path does, in 'single quotes'",
  BAD_INDENT: 'line the key up with its neighbours, and close any bracket above it',
  BAD_SCALAR_START: QUOTE_IT,
  BLOCK_AS_IMPLICIT_KEY: ONE_A_LINE,
  DUPLICATE_KEY: 'this key is given twice, so keep one of them',
  MULTILINE_IMPLICIT_KEY: ONE_A_LINE,
  MULTIPLE_DOCS: 'remove the --- line, as the file holds one configuration',
  RESOURCE_EXHAUSTION: 'nest it less deeply',
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  TAG_RESOLVE_FAILED: QUOTE_IT,
};

export async function readSmallFile(path: string, what: string): Promise<string> {
  try {
    const info = await stat(path);
    if (info.size > LARGEST_FILE || info.isCharacterDevice())
      throw new Error('it is larger than 1 MB');
    return new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
  } catch (cause) {
    throw new RotateError(
      'CONFIG',
      `Cannot read ${what} ${path}: ${messageOf(cause)}. Give the path of a UTF-8 text file.`,
    );
  }
}

/** What is wrong with a line may be plainer from its text than from the parser's code. */
function fixFor(code: ErrorCode, line: string, column: number): string {
  if (/^\s*(\/\/|\/\*|```)/.test(line)) return 'remove the line, or make it a comment with #';
  if (/^\s*[\w.-]+(\s*=|:[^\s])/.test(line))
    return 'write a colon and a space between a key and its value';
  if (line[column - 1] === '*') return QUOTE_IT;
  return YAML_FIXES[code] ?? CLOSE_IT;
}

export async function readConfigFile(path: string): Promise<Document> {
  const text = (await readSmallFile(path, 'the configuration file')).replace(/\r\n?/g, '\n');
  const { LineCounter, parseDocument } = await import('yaml');
  const lineCounter = new LineCounter();
  const parsed = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const refuse = (why: string): never => {
    throw new RotateError('CONFIG', `${path} ${why}. See config/example.yaml.`);
  };
  const lines = text.split('\n');
  // Text copied from a web page has them, and YAML would take them for part of the key.
  const pasted = lines.findIndex((line) => /^ *(?:[\w"]+:)?\u00a0/.test(line));
  if (pasted >= 0)
    refuse(`has no-break spaces at line ${pasted + 1}: replace them with plain spaces`);
  const [fault] = [...parsed.errors, ...parsed.warnings];
  if (fault) {
    const { line, col } = lineCounter.linePos(fault.pos[0]);
    const fix = fixFor(fault.code, lines[line - 1] ?? '', col);
    refuse(`is not valid YAML or JSON at line ${line}: ${fix}`);
  }
  const { mapsToDocuments } = await import('../mongo/exact.js');
  let value: unknown;
  try {
    value = mapsToDocuments(parsed.toJS({ mapAsMap: true }));
  } catch {
    refuse(`has an alias that is unknown, or that expands too far: ${QUOTE_IT}`);
  }
  if (typeof value === 'string' && /^\s*\/[/*]/m.test(text))
    refuse('has a // comment: begin it with # instead');
  if (!isPlainObject(value))
    return refuse(
      'holds no settings: write YAML or JSON, like collections: { events: { retention: { periods: 12 } } }',
    );
  // A validator or a partial index may need a date, which YAML and JSON have no way to write.
  const { revive } = await import('../mongo/extended-json.js');
  try {
    return revive(value, 'UTC') as Document;
  } catch (error) {
    return refuse(
      `has a bad Extended JSON value: ${messageOf(error).replace(/\.$/, '')}. Write one like { $date: '2026-01-31T00:00:00Z' }`,
    );
  }
}
