import { chooseOne } from '../../config/choose.js';
import type { Invocation } from '../invocation.js';
import { dateFlag, maintain } from '../maintenance.js';

export function run(invocation: Invocation): Promise<number> {
  const { PERIOD, name, reason, until } = invocation.args;
  return maintain(invocation, async (rotator, options, series) =>
    rotator.hold(PERIOD!, {
      ...options,
      name,
      reason,
      until: await dateFlag(invocation, until, chooseOne(series)),
    }),
  );
}
