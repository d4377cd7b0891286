import { printDocuments } from '../documents.js';
import type { Invocation } from '../invocation.js';
import { EXIT } from '../output.js';
import { parsePipeline } from '../parse-query.js';
import { openQuery, printExplanation } from '../querying.js';

export async function run(invocation: Invocation): Promise<number> {
  const { args } = invocation;
  const { series, filter, options, zone } = await openQuery(invocation);
  const { sort: $sort, skip: $skip, limit: $limit, projection: $project } = options;
  const pipeline = [
    ...((args.from ?? args.to) ? [{ $match: filter }] : []),
    ...(await parsePipeline(args.pipeline!, zone)),
    ...Object.entries({ $sort, $skip, $limit, $project })
      .filter(([, value]) => value)
      .map(([stage, value]) => ({ [stage]: value })),
  ];
  const cursor = series.aggregate(pipeline);
  await (args.explain
    ? printExplanation(await cursor.explain(), args)
    : printDocuments(cursor, args, $project));
  return EXIT.done;
}
