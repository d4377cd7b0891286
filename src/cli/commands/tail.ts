import { RotateError } from '../../errors.js';
import { toExtendedJson } from '../../mongo/to-json.js';
import { tail } from '../../query/api/tail.js';
import { stopSignal, wholeNumberFlag, type Invocation } from '../invocation.js';
import { EXIT, print } from '../output.js';
import { openQuery } from '../querying.js';

export async function run(invocation: Invocation): Promise<number> {
  const { args, db } = invocation;
  const { follow = false, json } = args;
  if (json && follow)
    throw new RotateError(
      'USAGE',
      '--json prints one value, which --follow would never end. Leave it out to get one a line.',
    );
  const count = wholeNumberFlag(args, 'lines') ?? 10;
  const { series, seriesOptions, filter } = await openQuery(invocation, { readsByTime: true });
  const signal = stopSignal();
  const all = [];
  try {
    for await (const document of tail(db, series.collectionName, seriesOptions, {
      filter,
      count,
      follow,
      signal,
    })) {
      if (json) all.push(document);
      else await print(toExtendedJson(document));
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  if (json) await print(toExtendedJson(all));
  return EXIT.done;
}
