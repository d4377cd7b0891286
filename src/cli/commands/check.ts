import type { Finding } from '../../maintain/report.js';
import { printable } from '../../text.js';
import type { Invocation } from '../invocation.js';
import { conclude, openRotator } from '../maintenance.js';
import { print, printJson, style } from '../output.js';
import { warnOfUnknownNames } from '../unknown-names.js';

const COLOURS = { ok: 'green', note: 'cyan', problem: 'yellow' } as const;

function line({ level, message }: Finding): string {
  return `  ${style(COLOURS[level], level.padEnd(7))} ${printable(message)}`;
}

export async function run(invocation: Invocation): Promise<number> {
  const report = await warnOfUnknownNames(
    invocation,
    openRotator(invocation).then((rotator) => rotator.check()),
    ({ series }) => series.map(({ name }) => name),
  );
  const { series } = report;
  const lines = series.flatMap(({ name, findings }) =>
    findings.length > 0 ? [style('bold', printable(name)), ...findings.map(line)] : [],
  );
  await (invocation.args.json ? printJson(report) : print(...lines));
  return conclude(
    series,
    series.some(({ findings }) => findings.some(({ level }) => level === 'problem')),
  );
}
