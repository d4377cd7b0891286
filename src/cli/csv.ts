import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { Spool } from '../ingest/spool.js';
import { addColumns, rowOf, type Cell } from './cells.js';
import { write } from './output.js';

/* The lines are written here, as a CSV library alone takes longer than mongoexport does in all. */

const MOST_COLUMNS = 2000;
const MOST_IN_MEMORY = 64 * 2 ** 20;
/** What a spreadsheet takes for the start of a formula, in full width too. */
const FORMULA = /^[=+\-@\t\r＝＋－＠]/;
const NEEDS_QUOTES = /[",\r\n]/;
const NEEDS_EITHER = new RegExp(`${FORMULA.source}|${NEEDS_QUOTES.source}`);
const FIELD = /((?:"[^"]*")+|[^,\n]*)([,\n])/g;

/** Text that a spreadsheet would run as a formula is escaped; a negative decimal is not text. */
function fieldOf(cell: Cell): string {
  if (typeof cell !== 'string') return typeof cell === 'object' ? cell.digits : String(cell);
  if (!NEEDS_EITHER.test(cell)) return cell;
  const text = FORMULA.test(cell) ? `'${cell}` : cell;
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function csvLine(cells: Cell[]): string {
  let line = '';
  for (let at = 0; at < cells.length; at++)
    line += at > 0 ? `,${fieldOf(cells[at]!)}` : fieldOf(cells[at]!);
  return `${line}\n`;
}

/** The same lines, for a header that has gained columns since they were made. */
function rearranged(lines: string, before: string[], after: string[]): string {
  const positions = new Map(before.map((column, position) => [column, position]));
  const sources = after.map((column) => positions.get(column) ?? before.length);
  let result = '';
  let fields: string[] = [];
  for (const [, field, end] of lines.matchAll(FIELD)) {
    fields.push(field!);
    if (end === ',') continue;
    result += `${sources.map((source) => fields[source]).join(',')}\n`;
    fields = [];
  }
  return result;
}

/** The columns found so far. Those that were asked for come first. */
class Header {
  columns: string[] = [];
  positions = new Map<string, number>();

  constructor(private readonly asked: string[]) {}

  add(documents: Document[]): void {
    const found = addColumns(new Set(this.columns), documents);
    if (found.size > MOST_COLUMNS)
      throw new RotateError(
        'USAGE',
        `The result has over ${MOST_COLUMNS} columns. Choose some with --project.`,
      );
    this.columns = [...new Set([...this.asked.filter((column) => found.has(column)), ...found])];
    this.positions = new Map(this.columns.map((column, position) => [column, position]));
  }

  linesOf(documents: Document[]): string {
    let lines = '';
    for (const document of documents) {
      const row = rowOf(document, this.positions);
      if (!row) {
        this.add(documents);
        return this.linesOf(documents);
      }
      lines += csvLine(row);
    }
    return lines;
  }
}

/**
 * The last document may bring a new column, so the lines are kept until the header is known.
 * `standIns` gives the columns of a result that is empty.
 */
export async function printCsv(
  batches: AsyncIterable<Document[]>,
  projection: Document = {},
  standIns: () => Promise<Document[]>,
): Promise<void> {
  const header = new Header(['_id', ...Object.keys(projection)]);
  const columnsOfChunks: string[][] = [];
  async function* chunks(): AsyncGenerator<Buffer> {
    for await (const batch of batches) {
      const lines = header.linesOf(batch);
      columnsOfChunks.push(header.columns);
      yield Buffer.from(lines);
    }
  }
  const spool = new Spool(
    chunks(),
    MOST_IN_MEMORY,
    (folder, why) =>
      `A CSV of over 64 MB is kept in ${folder} until all its columns are known, and that failed (${why}). Set TMPDIR, or use JSON output.`,
  );
  try {
    await spool.fill();
    if (columnsOfChunks.length === 0) header.add(await standIns());
    const { columns } = header;
    if (columns.length > 0) await write(csvLine(columns));
    let next = 0;
    for await (const chunk of spool.readLastTime()) {
      const before = columnsOfChunks[next++]!;
      await write(before === columns ? chunk : rearranged(chunk.toString(), before, columns));
    }
  } finally {
    await spool.close();
  }
}
