import type { Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { messageOf, RotateError } from '../errors.js';
import { orderedDocument } from '../mongo/exact.js';
import {
  parseJson,
  protectShell,
  revive,
  unmarkSource,
  withoutComments,
} from '../mongo/extended-json.js';

/** The shell parser may have its own copy of bson, whose values the driver would refuse. */
function asExtendedJson(value: unknown): unknown {
  if (value === undefined || (value instanceof Date && Number.isNaN(value.getTime()))) {
    throw new Error('it has an undefined value or an invalid date');
  }
  if (value instanceof RegExp) return value;
  if (typeof value === 'string') return unmarkSource(value);
  if (Array.isArray(value)) return Array.from(value, asExtendedJson);
  if (isPlainObject(value))
    return Object.fromEntries(
      Object.entries(value).map(([key, field]) => [key, asExtendedJson(field)]),
    );
  const isBson = typeof value === 'object' && value !== null && 'toExtendedJSON' in value;
  return isBson
    ? (value.toExtendedJSON as (options: object) => unknown)({ relaxed: false })
    : value;
}

async function parseValue(source: string, zone: string): Promise<unknown> {
  const text = withoutComments(source).trimEnd().replace(/;$/, '');
  try {
    return parseJson(text, zone);
  } catch (error) {
    if ((error as Error).name !== 'SyntaxError') throw error;
  }
  const { parse, ParseMode } = await import('@mongodb-js/shell-bson-parser');
  // It returns '' for text that it cannot parse, which `parseAs` then refuses.
  return revive(asExtendedJson(parse(protectShell(text), { mode: ParseMode.Loose })), zone);
}

async function parseAs<T>(
  what: string,
  example: string,
  text: string,
  zone: string,
  fits: (value: unknown) => value is T,
): Promise<T> {
  let why = '';
  try {
    const value = await parseValue(text, zone);
    if (fits(value)) return value;
  } catch (error) {
    const [, message, line] = /^(.*?)(?: \((\d+):\d+\) in \(.*|\.)?$/s.exec(messageOf(error))!;
    // The parser puts a line of its own first.
    why = ` (${message}${line && /[\r\n]/.test(text) ? `, at line ${Number(line) - 1}` : ''})`;
  }
  throw new RotateError(
    'USAGE',
    `The ${what} cannot be read${why}. Write mongosh syntax or Extended JSON, in quotes, like '${example}'.`,
  );
}

export function parseFilter(text: string | undefined, zone: string): Promise<Document> {
  return parseAs('filter', '{status: 404}', text ?? '{}', zone, isPlainObject);
}

export function parsePipeline(text: string, zone: string): Promise<Document[]> {
  return parseAs<Document[]>('pipeline', '[{$sortByCount: "$path"}]', text, zone, Array.isArray);
}

/** A sort or a projection, as a document or a list like "a,-b". */
export async function parseFields(
  what: 'sort' | 'projection',
  text: string | undefined,
  zone: string,
): Promise<Document | undefined> {
  if (text === undefined) return undefined;
  const minus = what === 'sort' ? -1 : 0;
  if (!/^[^{}[\]:,]+(,[^{}[\]:,]+)*$/.test(text))
    return parseAs(what, `{time: ${minus || 1}}`, text, zone, isPlainObject);
  const fields = text.split(',').map((field) => field.trim());
  return orderedDocument(
    fields.map((field) => (field.startsWith('-') ? [field.slice(1), minus] : [field, 1])),
  );
}
