import type { Document } from 'mongodb';
import { RotateError } from '../../errors.js';
import { toExtendedJson } from '../../mongo/to-json.js';
import type { RotatingCursor } from '../../query/api/cursor.js';
import { tail as tailDocuments } from '../../query/api/tail.js';
import { splitPipeline } from '../../query/plan/pipeline.js';
import { stopSignal, wholeNumberFlag, type Arguments, type Invocation } from '../invocation.js';
import { print, write } from '../output.js';
import { parsePipeline } from '../parse-query.js';
import { openQuery, printExplanation } from '../querying.js';

async function printJsonArray(cursor: RotatingCursor<Document>): Promise<void> {
  let opening = '[\n';
  for await (const batch of cursor.batches()) {
    await write(opening + batch.map(toExtendedJson).join(',\n'));
    opening = ',\n';
  }
  await print(opening === '[\n' ? '[]' : '\n]');
}

async function printResult(
  cursor: RotatingCursor<Document>,
  args: Arguments,
  projection?: Document,
): Promise<void> {
  const { explain, json, format = json ? 'json' : 'ndjson' } = args;
  if (explain) return printExplanation(await cursor.explain(), args);
  if (json && format !== 'json')
    throw new RotateError('USAGE', `--json and --format ${format} disagree. Give one of them.`);
  if (format === 'json') return printJsonArray(cursor);
  if (format === 'csv') return (await import('../columns.js')).printCsv(cursor, projection);
  if (format === 'table') return (await import('../columns.js')).printTable(cursor);
  for await (const batch of cursor.batches()) await print(batch.map(toExtendedJson).join('\n'));
}

export async function find(invocation: Invocation): Promise<void> {
  const { series, filter, options, warnOfExports } = await openQuery(invocation);
  await warnOfExports(filter);
  await printResult(series.find(filter, options), invocation.args, options.projection);
}

export async function count(invocation: Invocation): Promise<void> {
  const { args } = invocation;
  const { series, filter, options, warnOfExports } = await openQuery(invocation, {
    printsDocuments: false,
  });
  await warnOfExports(filter);
  if (args.explain) await printExplanation(await series.find(filter, options).explainCount(), args);
  else await print(String(await series.countDocuments(filter, options)));
}

export async function aggregate(invocation: Invocation): Promise<void> {
  const { args } = invocation;
  const { series, filter, options, zone, warnOfExports } = await openQuery(invocation);
  const { sort: $sort, skip: $skip, limit: $limit, projection: $project } = options;
  const pipeline = [
    ...((args.from ?? args.to) ? [{ $match: filter }] : []),
    ...(await parsePipeline(args.pipeline!, zone)),
    ...Object.entries({ $sort, $skip, $limit, $project })
      .filter(([, value]) => value)
      .map(([stage, value]) => ({ [stage]: value })),
  ];
  await printResult(series.aggregate(pipeline), args, $project);
  await warnOfExports(splitPipeline(pipeline).filter);
}

export async function tail(invocation: Invocation): Promise<void> {
  const { args, db } = invocation;
  const { follow = false, json } = args;
  if (json && follow)
    throw new RotateError(
      'USAGE',
      '--json prints one array, which --follow would never close. Leave out --json to get one document a line.',
    );
  const count = wholeNumberFlag(args, 'lines') ?? 10;
  const { series, seriesOptions, filter } = await openQuery(invocation, { readsByTime: true });
  const signal = stopSignal();
  const options = { filter, count, follow, signal };
  const all = [];
  try {
    for await (const document of tailDocuments(db, series, seriesOptions, options)) {
      if (json) all.push(document);
      else await print(toExtendedJson(document));
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  if (json) await print(toExtendedJson(all));
}
