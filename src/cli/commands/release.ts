import type { Invocation } from '../invocation.js';
import { maintain } from '../maintenance.js';

export function run(invocation: Invocation): Promise<number> {
  return maintain(invocation, (rotator, options) =>
    rotator.release(invocation.args.PERIOD!, options),
  );
}
