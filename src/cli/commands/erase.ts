import { chooseOne } from '../../config/choose.js';
import { RotateError } from '../../errors.js';
import type { Invocation } from '../invocation.js';
import { maintain, zoneOf } from '../maintenance.js';
import { parseFilter } from '../parse-query.js';

export async function erase(invocation: Invocation): Promise<number> {
  const { args } = invocation;
  const { yes, overrideHolds, reason } = args;
  // The parser's own message may quote the filter.
  const parse = (zone: string): ReturnType<typeof parseFilter> =>
    parseFilter(args.filter, zone).catch(() => {
      throw new RotateError(
        'USAGE',
        `The filter cannot be read. Write mongosh syntax or Extended JSON, in quotes, like '{user: "ann"}'.`,
      );
    });
  // Before connecting, so that a typing error is reported as one.
  await parse('UTC');
  return maintain(
    { ...invocation, args: { ...args, dryRun: Boolean(args.dryRun) || !yes } },
    async (rotator, { dryRun }, series) => {
      const filter = await parse(await zoneOf(invocation, chooseOne(series)));
      return rotator.erase(filter, { dryRun, yes, overrideHolds, reason });
    },
  );
}
