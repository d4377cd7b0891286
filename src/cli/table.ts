import Table from 'cli-table3';
import { style } from './output.js';

const BORDERS = [
  'top',
  'top-mid',
  'top-left',
  'top-right',
  'bottom',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left',
  'left-mid',
  'mid',
  'mid-mid',
  'right',
  'right-mid',
];

/** Columns with no borders. */
export function tableLines(
  headings: string[],
  rows: string[][],
  rightAligned: number[] = [],
): string[] {
  const table = new Table({
    head: headings.map((heading) => style('dim', heading)),
    colAligns: headings.map((_, column) => (rightAligned.includes(column) ? 'right' : 'left')),
    chars: { ...Object.fromEntries(BORDERS.map((part) => [part, ''])), middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0, compact: true },
  });
  for (const row of rows) table.push(row);
  return table
    .toString()
    .split('\n')
    .map((line) => line.trimEnd());
}
