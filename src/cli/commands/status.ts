import type { Invocation } from '../invocation.js';
import { conclude, openRotator } from '../maintenance.js';
import { print, printJson } from '../output.js';
import { statusLines } from '../status-text.js';
import { warnOfUnknownNames } from '../unknown-names.js';

export async function run(invocation: Invocation): Promise<number> {
  const report = await warnOfUnknownNames(
    invocation,
    openRotator(invocation).then((rotator) => rotator.status()),
    ({ series }) => series.map(({ name }) => name),
  );
  const { series } = report;
  const sections = series
    .filter(({ error }) => !error || series.length > 1)
    .map((one) => statusLines(one).join('\n'));
  await (invocation.args.json
    ? printJson(report)
    : print(...(sections.length > 0 ? [sections.join('\n\n')] : [])));
  return conclude(
    series,
    series.some(({ attention, failures }) => attention.length + failures.length > 0),
  );
}
