import type { Invocation } from '../invocation.js';
import { maintain } from '../maintenance.js';

export function run(invocation: Invocation): Promise<number> {
  const { PERIOD, name } = invocation.args;
  return maintain(invocation, (rotator, options) => rotator.release(PERIOD!, { ...options, name }));
}
