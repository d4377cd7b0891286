import { stringify } from 'csv-stringify/sync';
import type { Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { RotateError } from '../errors.js';
import { isObjectId } from '../model/time-codec.js';
import { FarDate } from '../mongo/exact.js';
import { doubleText, toExtendedJson } from '../mongo/to-json.js';
import type { RotatingCursor } from '../query/api/cursor.js';
import { printable } from '../text.js';
import { print, write } from './output.js';
import { tableLines } from './table.js';

type Cursor = RotatingCursor<Document>;
type Cell = string | number | bigint | { digits: string };

/** Up to this many rows are kept while the columns are found; a longer result is read twice. */
const KEPT_ROWS = 20_000;
const MOST_COLUMNS = 2000;
const TABLE_ROWS = 200;
const WIDEST_CELL = 60;

export function cellOf(value: unknown): Cell {
  if (typeof value === 'string' || (typeof value === 'number' && Number.isFinite(value)))
    return value;
  if (value === null || value === undefined) return '';
  if (value instanceof Date && !Number.isNaN(value.getTime())) return value.toISOString();
  if (value instanceof FarDate) return toExtendedJson(value);
  if (isObjectId(value)) return value.toHexString();
  const { _bsontype: type } = value as Document;
  const digits = (): string => (value as { toString(): string }).toString();
  if (type === 'Double') return { digits: doubleText(Number(value)).replace(/\.0$/, '') };
  if (type === 'Long') return BigInt(digits());
  return type === 'Decimal128' ? { digits: digits() } : toExtendedJson(value);
}

/** A nested field gets a column named by its path. */
function eachField(
  document: Document,
  visit: (column: string, value: unknown) => void,
  prefix = '',
): void {
  for (const name in document) {
    const value: unknown = document[name];
    if (isPlainObject(value) && Object.keys(value).length > 0)
      eachField(value, visit, `${prefix}${name}.`);
    else visit(prefix + name, value);
  }
}

function addColumns(found: Set<string>, documents: Document[]): Set<string> {
  for (const document of documents) eachField(document, (column) => found.add(column));
  return found;
}

function rowsOf(documents: Document[], columns: string[]): Cell[][] {
  const positions = new Map(columns.map((column, position) => [column, position]));
  return documents.map((document) => {
    const row = columns.map((): Cell => '');
    eachField(document, (column, value) => {
      const position = positions.get(column);
      if (position === undefined) {
        throw new RotateError(
          'FAILED',
          'A document with a new field came in while the CSV was being written. Run it again, or use --project.',
        );
      }
      if (row[position] !== '') {
        throw new RotateError(
          'USAGE',
          `A document has both a nested field and a field with a dot in its name at "${printable(column)}", which one column cannot hold. Use JSON output, or --project.`,
        );
      }
      row[position] = cellOf(value);
    });
    return row;
  });
}

/** Text that a spreadsheet would run as a formula is escaped; a negative decimal is not text. */
export function writeCsv(rows: Cell[][]): Promise<void> {
  const object = ({ digits }: Document): { value: string; escape_formulas: false } => ({
    value: digits,
    escape_formulas: false,
  });
  return write(stringify(rows, { escape_formulas: true, cast: { object } }));
}

/** `standIns` gives the columns of a result that is empty. */
export async function printCsv(
  cursor: Cursor,
  projection: Document = {},
  standIns: () => Promise<Document[]>,
): Promise<void> {
  const found = new Set<string>();
  let kept: Document[] | undefined = [];
  for await (const batch of cursor.batches()) {
    if (addColumns(found, batch).size > MOST_COLUMNS)
      throw new RotateError(
        'USAGE',
        `The result has over ${MOST_COLUMNS} columns. Choose some with --project.`,
      );
    kept = kept && kept.length < KEPT_ROWS ? kept.concat(batch) : undefined;
  }
  if (kept?.length === 0) addColumns(found, await standIns());
  const asked = ['_id', ...Object.keys(projection)].filter((column) => found.has(column));
  const columns = [...new Set([...asked, ...found])];
  if (columns.length > 0) await writeCsv([columns]);
  for await (const batch of kept ? [kept] : cursor.clone().batches())
    await writeCsv(rowsOf(batch, columns));
}

export function cellText(cell: Cell): string {
  const text = printable(typeof cell === 'object' ? cell.digits : String(cell));
  return text.length > WIDEST_CELL ? `${text.slice(0, WIDEST_CELL - 1)}…` : text;
}

export async function printTable(cursor: Cursor): Promise<void> {
  while (await cursor.hasNext()) {
    const documents: Document[] = [];
    while (documents.length < TABLE_ROWS && (await cursor.hasNext()))
      documents.push((await cursor.next())!);
    const columns = [...addColumns(new Set(), documents)];
    await print(
      ...tableLines(
        columns.map(cellText),
        rowsOf(documents, columns).map((row) => row.map(cellText)),
      ),
    );
  }
}
