import type { Invocation } from '../invocation.js';
import { dateFlag, maintain } from '../maintenance.js';

export function run(invocation: Invocation): Promise<number> {
  const { PERIOD, reason, until } = invocation.args;
  return maintain(invocation, (rotator, options, series) =>
    rotator.hold(PERIOD!, { ...options, reason, until: dateFlag(until, series) }),
  );
}
