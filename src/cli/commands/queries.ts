import type { Document } from 'mongodb';
import { RotateError } from '../../errors.js';
import { toExtendedJson } from '../../mongo/to-json.js';
import type { RotatingCursor } from '../../query/api/cursor.js';
import { tail as tailDocuments } from '../../query/api/tail.js';
import { splitPipeline } from '../../query/plan/pipeline.js';
import { likelyDocuments } from '../empty-result.js';
import { outputFormat, printDocuments, printExplanation } from '../formats.js';
import { stopSignal, wholeNumberFlag, type Arguments, type Invocation } from '../invocation.js';
import { print } from '../output.js';
import { parsePipeline } from '../parse-query.js';
import { openQuery, type OpenQuery } from '../querying.js';

/** `stages` are those that shape the result. */
async function printResult(
  cursor: RotatingCursor<Document>,
  query: OpenQuery,
  args: Arguments,
  stages: Document[],
): Promise<void> {
  if (args.explain) return printExplanation(await cursor.explain(), args);
  const format = outputFormat(args);
  if (format === 'table') return (await import('../document-table.js')).printTable(cursor);
  if (format !== 'csv') return printDocuments(cursor.batches(), format);
  const { printCsv } = await import('../csv.js');
  return printCsv(cursor.batches(), query.options.projection, () => likelyDocuments(query, stages));
}

export async function find(invocation: Invocation): Promise<void> {
  const query = await openQuery(invocation);
  const { series, filter, options, warnOfExports } = query;
  await warnOfExports(filter);
  const stages = options.projection ? [{ $project: options.projection }] : [];
  await printResult(series.find(filter, options), query, invocation.args, stages);
}

export async function count(invocation: Invocation): Promise<void> {
  const { args } = invocation;
  if (args.by !== undefined) return (await import('../count-by.js')).countBy(invocation, args.by);
  if (args.format)
    throw new RotateError('USAGE', 'A count is one number. Leave out --format, or add --by.');
  const { series, filter, options, warnOfExports } = await openQuery(invocation, {
    printsDocuments: false,
  });
  await warnOfExports(filter);
  if (args.explain) await printExplanation(await series.find(filter, options).explainCount(), args);
  else await print(String(await series.countDocuments(filter, options)));
}

export async function aggregate(invocation: Invocation): Promise<void> {
  const { args } = invocation;
  const query = await openQuery(invocation);
  const { series, filter, options, zone, warnOfExports } = query;
  const { sort: $sort, skip: $skip, limit: $limit, projection: $project } = options;
  const pipeline = [
    ...((args.from ?? args.to) ? [{ $match: filter }] : []),
    ...(await parsePipeline(args.pipeline!, zone)),
    ...Object.entries({ $sort, $skip, $limit, $project })
      .filter(([, value]) => value)
      .map(([stage, value]) => ({ [stage]: value })),
  ];
  await printResult(series.aggregate(pipeline), query, args, pipeline);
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
