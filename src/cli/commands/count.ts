import type { Invocation } from '../invocation.js';
import { EXIT, print } from '../output.js';
import { openQuery, printExplanation } from '../querying.js';

export async function run(invocation: Invocation): Promise<number> {
  const { args } = invocation;
  const { series, filter, options } = await openQuery(invocation, { printsDocuments: false });
  if (args.explain)
    await printExplanation(
      await series.aggregate([{ $match: filter }, { $count: 'count' }]).explain(),
      args,
    );
  else await print(String(await series.countDocuments(filter, options)));
  return EXIT.done;
}
