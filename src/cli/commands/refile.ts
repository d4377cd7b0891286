import { wholeNumberFlag, type Invocation } from '../invocation.js';
import { maintain } from '../maintenance.js';

export function run(invocation: Invocation): Promise<number> {
  const rate = wholeNumberFlag(invocation.args, 'rate', 1);
  return maintain(invocation, (rotator, options) => rotator.refile({ ...options, rate }));
}
