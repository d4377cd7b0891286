import { chooseOne } from '../../config/choose.js';
import { wholeNumberFlag, type Invocation } from '../invocation.js';
import { dateFlag, maintain } from '../maintenance.js';
import { EXIT } from '../output.js';

/** The commands that are one call of the rotator each. */
function work(invocation: Invocation): Record<string, Parameters<typeof maintain>[1]> {
  const { PERIOD = '', force, yes, allDatabases, name, reason, until } = invocation.args;
  const rate = wholeNumberFlag(invocation.args, 'rate', 1);
  return {
    rotate: (rotator, options) => rotator.rotate({ ...options, force, yes }),
    prune: (rotator, options) => rotator.prune({ ...options, yes, allDatabases }),
    refile: (rotator, options) => rotator.refile({ ...options, rate }),
    export: (rotator, options) => rotator.export(PERIOD, options),
    restore: (rotator, options) => rotator.restore(PERIOD, options),
    release: (rotator, options) => rotator.release(PERIOD, { ...options, name }),
    async hold(rotator, options, series) {
      const end = await dateFlag(invocation, until, chooseOne(series));
      return rotator.hold(PERIOD, { ...options, name, reason, until: end });
    },
  };
}

export function change(invocation: Invocation): Promise<number> {
  return maintain(invocation, work(invocation)[invocation.args.command]!);
}

export async function plan(invocation: Invocation): Promise<number> {
  const { args } = invocation;
  const code = await maintain(
    { ...invocation, args: { ...args, dryRun: true } },
    async (rotator, { db }, series) =>
      rotator.plan({ db, at: await dateFlag(invocation, args.at, series[0]!) }),
  );
  // A problem that only a plan for another date shows is no reason for exit code 3 today.
  return args.at !== undefined && code === EXIT.needsPerson ? EXIT.done : code;
}
