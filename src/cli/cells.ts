import type { Document } from 'mongodb';
import { isPlainObject } from '../documents.js';
import { RotateError } from '../errors.js';
import { isoText } from '../model/iso-text.js';
import { isObjectId } from '../model/time-codec.js';
import { FarDate } from '../mongo/exact.js';
import { doubleText, toExtendedJson } from '../mongo/to-json.js';
import { printable } from '../text.js';

/* A document as a row of cells, for CSV and for tables. */

export type Cell = string | number | bigint | { digits: string };

const WIDEST_CELL = 60;

export function cellOf(value: unknown): Cell {
  if (typeof value === 'string' || (typeof value === 'number' && Number.isFinite(value)))
    return value;
  if (value === null || value === undefined) return '';
  if (value instanceof Date && !Number.isNaN(value.getTime())) return isoText(value);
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

export function addColumns(found: Set<string>, documents: Document[]): Set<string> {
  for (const document of documents) eachField(document, (column) => found.add(column));
  return found;
}

/** Undefined if the document has a field with no column. */
export function rowOf(document: Document, positions: Map<string, number>): Cell[] | undefined {
  const row = new Array<Cell>(positions.size).fill('');
  let fits = true;
  eachField(document, (column, value) => {
    const position = positions.get(column);
    if (position === undefined) fits = false;
    else if (row[position] === '') row[position] = cellOf(value);
    else {
      throw new RotateError(
        'USAGE',
        `A document has both a nested field and a field with a dot in its name at "${printable(column)}", which one column cannot hold. Use JSON output, or --project.`,
      );
    }
  });
  return fits ? row : undefined;
}

export function cellText(cell: Cell): string {
  const text = printable(typeof cell === 'object' ? cell.digits : String(cell));
  return text.length > WIDEST_CELL ? `${text.slice(0, WIDEST_CELL - 1)}…` : text;
}
