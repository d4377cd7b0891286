import { printDocuments } from '../documents.js';
import type { Invocation } from '../invocation.js';
import { EXIT } from '../output.js';
import { openQuery, printExplanation } from '../querying.js';

export async function run(invocation: Invocation): Promise<number> {
  const { args } = invocation;
  const { series, filter, options } = await openQuery(invocation);
  const cursor = series.find(filter, options);
  await (args.explain
    ? printExplanation(await cursor.explain(), args)
    : printDocuments(cursor, args, options.projection));
  return EXIT.done;
}
