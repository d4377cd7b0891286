import type { Document } from 'mongodb';
import { stripVTControlCharacters } from 'node:util';
import { RotateError } from '../errors.js';
import { orderedDocument } from '../mongo/exact.js';
import { toExtendedJson } from '../mongo/to-json.js';
import { formatNumber, plural } from '../text.js';
import { bar } from './bar.js';
import { cellOf, cellText } from './cells.js';
import { csvLine } from './csv.js';
import { outputFormat, printDocuments, printExplanation } from './formats.js';
import type { Invocation } from './invocation.js';
import { print, style, write } from './output.js';
import { openQuery } from './querying.js';
import { tableLines } from './table.js';
import { isBucketUnit, TimeBuckets, type Tally } from './time-buckets.js';

const WIDEST_BAR = 40;
/** Without --limit, a table shows this many of a field's values. */
const TOP_VALUES = 50;
/** A table shows a longer run of empty buckets by its ends. */
const LONGEST_EMPTY_RUN = 12;

/** As in a filter, a document counts once for each different element of an array. */
function fieldStages(path: string): Document[] {
  const steps = path.split('.');
  if (steps.some((step) => !step || step.startsWith('$'))) {
    throw new RotateError(
      'USAGE',
      `--by is "${path}". Give hour, day, week, month, or a field like status or user.name.`,
    );
  }
  const asArray = { $cond: [{ $isArray: ['$$this'] }, '$$this', ['$$this']] };
  // Each array on the way to the field nests the values once more.
  const elements = steps.slice(1).reduce<unknown>(
    (input) => ({
      $reduce: { input, initialValue: [], in: { $concatArrays: ['$$value', asArray] } },
    }),
    '$_id',
  );
  const values = { $cond: [{ $isArray: ['$_id'] }, { $setUnion: [elements] }, '$_id'] };
  return [
    // Arrays are taken apart after the grouping, which each collection can then do by itself.
    { $group: { _id: `$${path}`, count: { $sum: 1 } } },
    { $project: { values, count: 1 } },
    { $unwind: { path: '$values', preserveNullAndEmptyArrays: true } },
    { $group: { _id: { $ifNull: ['$values', null] }, count: { $sum: '$count' } } },
    { $sort: { count: -1, _id: 1 } },
  ];
}

/** Text is quoted where it would be invisible, or look like another row's value. */
function labelsOf(tallies: Tally[]): string[] {
  const labels = tallies.map(({ value }) => (value === null ? '(none)' : cellText(cellOf(value))));
  const taken = new Set(labels.filter((_, row) => typeof tallies[row]!.value !== 'string'));
  return tallies.map(({ value }, row) =>
    typeof value === 'string' && (/^$|^["\s]|\s$|^\(none\)$/.test(value) || taken.has(value))
      ? cellText(toExtendedJson(value))
      : labels[row]!,
  );
}

function chartLines(heading: string, tallies: Tally[]): string[] {
  const labels = labelsOf(tallies);
  const largest = tallies.reduce((most, { count }) => Math.max(most, count), 1);
  const rows: string[][] = [];
  const shares: number[] = [];
  for (let row = 0; row < tallies.length; row++) {
    const { count } = tallies[row]!;
    rows.push([labels[row]!, formatNumber(count)]);
    shares.push(count / largest);
    let last = row;
    while (count === 0 && tallies[last + 1]?.count === 0) last++;
    if (last - row < LONGEST_EMPTY_RUN) continue;
    rows.push([style('dim', '⋮'), '']);
    shares.push(0);
    row = last - 1;
  }
  const [head, ...lines] = tableLines([cellText(heading), 'COUNT'], rows, [1]);
  const room = (process.stdout.columns || 80) - stripVTControlCharacters(head!).length - 2;
  const width = Math.max(1, Math.min(WIDEST_BAR, room));
  return [
    head!,
    ...lines.map((line, row) => (shares[row] ? `${line}  ${bar(shares[row], width)}` : line)),
  ];
}

export async function countBy(invocation: Invocation, by: string): Promise<void> {
  const { args } = invocation;
  const format = outputFormat(args, process.stdout.isTTY ? 'table' : 'ndjson');
  // With a $, "day" is the name of a field.
  const name = by.replace(/^\$/, '');
  const isByTime = isBucketUnit(by);
  const byField = isByTime ? [] : fieldStages(name);
  const query = await openQuery(invocation, { readsByTime: isByTime });
  const { series, filter, zone } = query;
  const { skip = 0, limit = format === 'table' && !isByTime ? TOP_VALUES : 0 } = query.options;
  await query.warnOfExports(filter);

  const buckets = isByTime ? new TimeBuckets(by, query.time, zone) : undefined;
  const isCut = limit > 0 && args.limit === undefined;
  const window = [
    ...(skip ? [{ $skip: skip }] : []),
    ...(limit ? [{ $limit: limit + Number(isCut) }] : []),
  ];
  const stages = buckets ? [buckets.stage] : [...byField, ...window];
  const cursor = series.aggregate([{ $match: filter }, ...stages]);
  if (args.explain) return printExplanation(await cursor.explain(), args);

  async function* tallies(): AsyncGenerator<Tally[]> {
    if (buckets) {
      const all = buckets.tally(await cursor.toArray(), query.range);
      yield all.slice(skip, limit ? skip + limit : undefined);
      return;
    }
    for await (const rows of cursor.batches())
      yield rows.map(({ _id: value, count }) => ({ value, count }));
  }
  const column = name === 'count' ? 'value' : name;
  async function* documents(): AsyncGenerator<Document[]> {
    for await (const some of tallies()) {
      if (some.length === 0) continue;
      yield some.map(({ value, count }) =>
        orderedDocument([
          [column, value],
          ['count', count],
        ]),
      );
    }
  }

  if (format === 'table') {
    let all: Tally[] = [];
    for await (const some of tallies()) all = all.concat(some);
    const heading = isByTime ? `${by.toUpperCase()} (${zone})` : name;
    await write(`${chartLines(heading, all.slice(0, limit || undefined)).join('\n')}\n`);
    if (isCut && all.length > limit)
      await print(style('dim', `The first ${plural(limit, 'value')}. For all, add --limit 0.`));
  } else if (format === 'csv') {
    await write(csvLine([column, 'count']));
    for await (const some of tallies())
      await write(some.map(({ value, count }) => csvLine([cellOf(value), count])).join(''));
  } else await printDocuments(documents(), format);
}
