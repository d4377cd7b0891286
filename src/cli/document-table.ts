import type { Document } from 'mongodb';
import type { RotatingCursor } from '../query/api/cursor.js';
import { addColumns, cellText, rowOf } from './cells.js';
import { print } from './output.js';
import { tableLines } from './table.js';

/** A longer result is printed as several tables, each with its own columns. */
const TABLE_ROWS = 200;

export async function printTable(cursor: RotatingCursor<Document>): Promise<void> {
  while (await cursor.hasNext()) {
    const documents: Document[] = [];
    while (documents.length < TABLE_ROWS && (await cursor.hasNext()))
      documents.push((await cursor.next())!);
    const columns = [...addColumns(new Set(), documents)];
    const positions = new Map(columns.map((column, position) => [column, position]));
    await print(
      ...tableLines(
        columns.map(cellText),
        documents.map((document) => rowOf(document, positions)!.map(cellText)),
      ),
    );
  }
}
