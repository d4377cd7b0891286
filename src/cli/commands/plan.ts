import type { Invocation } from '../invocation.js';
import { dateFlag, maintain } from '../maintenance.js';
import { EXIT } from '../output.js';

export async function run(invocation: Invocation): Promise<number> {
  const { args } = invocation;
  const code = await maintain(
    { ...invocation, args: { ...args, dryRun: true } },
    async (rotator, _options, series) =>
      rotator.plan({ at: await dateFlag(invocation, args.at, series[0]!) }),
  );
  // What a forecast shows needs nobody today.
  return args.at !== undefined && code === EXIT.needsPerson ? EXIT.done : code;
}
