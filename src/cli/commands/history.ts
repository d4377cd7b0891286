import { printable } from '../../text.js';
import { wholeNumberFlag, type Invocation } from '../invocation.js';
import { openRotator } from '../maintenance.js';
import { EXIT, print, printJson, style } from '../output.js';

export async function run(invocation: Invocation): Promise<number> {
  const limit = wholeNumberFlag(invocation.args, 'limit', 1) ?? 50;
  const entries = await (await openRotator(invocation)).history({ limit });
  const lines = entries.map(
    ({ at, by, detail }) =>
      `${style('dim', `${at.toISOString()}  ${printable(by)}`)}  ${printable(detail)}`,
  );
  await (invocation.args.json
    ? printJson(entries)
    : print(...(lines.length > 0 ? lines : ['Nothing has been done yet.'])));
  return EXIT.done;
}
