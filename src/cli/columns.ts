import { stringify } from 'csv-stringify/sync';
import type { Document } from 'mongodb';
import { isObjectId } from '../calendar/time-field.js';
import { isPlainObject } from '../documents.js';
import { RotateError } from '../errors.js';
import { toExtendedJson } from '../extended-json.js';
import type { RotatingCursor } from '../query/cursor.js';
import { printable } from '../text.js';
import { print, write } from './output.js';
import { tableLines } from './table.js';

type Cursor = RotatingCursor<Document>;
type Cell = string | number | { digits: string };
type Row = Map<string, Cell>;

/** Up to this many rows are kept while the columns are found; a longer result is read twice. */
const KEPT_ROWS = 20_000;
const MOST_COLUMNS = 2000;
const TABLE_ROWS = 200;
const WIDEST_CELL = 60;

function cellOf(value: unknown): Cell {
  if (typeof value === 'string' || (typeof value === 'number' && Number.isFinite(value)))
    return value;
  if (value === null || value === undefined) return '';
  if (value instanceof Date && !Number.isNaN(value.getTime())) return value.toISOString();
  if (isObjectId(value)) return value.toHexString();
  const isNumber = ['Long', 'Decimal128'].includes((value as Document)._bsontype);
  return isNumber
    ? { digits: (value as { toString(): string }).toString() }
    : toExtendedJson(value);
}

/** A nested field gets a column named by its path. */
function rowOf(document: Document, row: Row = new Map(), prefix = ''): Row {
  for (const [name, value] of Object.entries(document)) {
    if (isPlainObject(value) && Object.keys(value).length > 0)
      rowOf(value, row, `${prefix}${name}.`);
    else row.set(prefix + name, cellOf(value));
  }
  return row;
}

export async function printCsv(cursor: Cursor, projection: Document = {}): Promise<void> {
  const found = new Set<string>();
  let kept: Row[] | undefined = [];
  for await (const batch of cursor.batches()) {
    const rows = batch.map((document) => rowOf(document));
    for (const row of rows) for (const column of row.keys()) found.add(column);
    if (found.size > MOST_COLUMNS)
      throw new RotateError(
        'USAGE',
        `The result has over ${MOST_COLUMNS} columns. Choose some with --project.`,
      );
    kept = kept && kept.length < KEPT_ROWS ? kept.concat(rows) : undefined;
  }
  const asked = ['_id', ...Object.keys(projection)].filter((column) => found.has(column));
  const columns = [...new Set([...asked, ...found])];
  // Text that a spreadsheet would run as a formula is escaped; a negative number is not text.
  const plain = (value: string): { value: string; escape_formulas: boolean } => ({
    value,
    escape_formulas: false,
  });
  const cast = {
    number: (value: number) => plain(String(value)),
    object: ({ digits }: Document) => plain(digits),
  };
  const writeCells = (records: Cell[][]): Promise<void> =>
    write(stringify(records, { escape_formulas: true, cast }));
  const writeRows = (rows: Row[]): Promise<void> => {
    if (rows.some((row) => [...row.keys()].some((column) => !found.has(column)))) {
      throw new RotateError(
        'FAILED',
        'A document with a new field came in while the CSV was being written. Run it again, or use --project.',
      );
    }
    return writeCells(rows.map((row) => columns.map((column) => row.get(column) ?? '')));
  };

  if (columns.length > 0) await writeCells([columns]);
  if (kept) return writeRows(kept);
  for await (const batch of cursor.clone().batches())
    await writeRows(batch.map((document) => rowOf(document)));
}

export async function printTable(cursor: Cursor): Promise<void> {
  const shown = (cell: Cell = ''): string => {
    const text = printable(typeof cell === 'object' ? cell.digits : String(cell));
    return text.length > WIDEST_CELL ? `${text.slice(0, WIDEST_CELL - 1)}…` : text;
  };
  while (await cursor.hasNext()) {
    const rows: Row[] = [];
    while (rows.length < TABLE_ROWS && (await cursor.hasNext()))
      rows.push(rowOf((await cursor.next())!));
    const columns = [...new Set(rows.flatMap((row) => [...row.keys()]))];
    await print(
      ...tableLines(
        columns.map(shown),
        rows.map((row) => columns.map((column) => shown(row.get(column)))),
      ),
    );
  }
}
