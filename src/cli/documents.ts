import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { toExtendedJson } from '../mongo/to-json.js';
import type { RotatingCursor } from '../query/api/cursor.js';
import type { Arguments } from './invocation.js';
import { print, write } from './output.js';

type Cursor = RotatingCursor<Document>;

async function printJsonArray(cursor: Cursor): Promise<void> {
  let opening = '[\n';
  for await (const batch of cursor.batches()) {
    await write(opening + batch.map(toExtendedJson).join(',\n'));
    opening = ',\n';
  }
  await print(opening === '[\n' ? '[]' : '\n]');
}

export async function printDocuments(
  cursor: Cursor,
  { format, json }: Arguments,
  projection?: Document,
): Promise<void> {
  if (json && format && format !== 'json')
    throw new RotateError('USAGE', `--json and --format ${format} disagree. Give one of them.`);
  if (json || format === 'json') return printJsonArray(cursor);
  if (format === 'csv') return (await import('./columns.js')).printCsv(cursor, projection);
  if (format === 'table') return (await import('./columns.js')).printTable(cursor);
  for await (const batch of cursor.batches()) await print(batch.map(toExtendedJson).join('\n'));
}
