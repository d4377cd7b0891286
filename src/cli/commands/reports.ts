import type { Rotator } from '../../rotator.js';
import { printable } from '../../text.js';
import { fleetCheckLines, fleetStatusLines, worstFirst } from '../fleet-text.js';
import { wholeNumberFlag, type Invocation } from '../invocation.js';
import { conclude, isForAll, noticeNoSeries, openRotator } from '../maintenance.js';
import { print, printJson, style } from '../output.js';
import { findingLine } from '../report-text.js';
import { statusLines } from '../status-text.js';
import { warnOfUnknownNames } from '../unknown-names.js';

async function reportOf<T extends { series: { name: string }[] }>(
  invocation: Invocation,
  read: (rotator: Rotator) => Promise<T>,
): Promise<T> {
  if (invocation.input.databases !== undefined) {
    const report = await read(await openRotator(invocation));
    noticeNoSeries(invocation, report);
    return report;
  }
  const namesIn = ({ series }: T): string[] => series.map(({ name }) => name);
  return warnOfUnknownNames(invocation, openRotator(invocation).then(read), { namesIn });
}

export async function status(invocation: Invocation): Promise<number> {
  const report = await reportOf(invocation, (rotator) => rotator.status({ db: invocation.tenant }));
  const isTable = isForAll(invocation) && report.series.length > 0;
  const series = isTable ? worstFirst(report.series) : report.series;
  const sections = isTable
    ? [fleetStatusLines(series)]
    : series.filter(({ error }) => !error || series.length > 1).map((one) => statusLines(one));
  if (invocation.args.json) await printJson({ series });
  else if (sections.length > 0) await print(sections.map((lines) => lines.join('\n')).join('\n\n'));
  return conclude(
    series,
    series.some(({ attention, failures }) => attention.length + failures.length > 0),
  );
}

export async function check(invocation: Invocation): Promise<number> {
  const report = await reportOf(invocation, (rotator) => rotator.check({ db: invocation.tenant }));
  const { series } = report;
  const lines = isForAll(invocation)
    ? fleetCheckLines(series)
    : series.flatMap(({ name, findings }) =>
        findings.length > 0
          ? [style('bold', printable(name)), ...findings.map((one) => `  ${findingLine(one)}`)]
          : [],
      );
  await (invocation.args.json ? printJson(report) : print(...lines));
  return conclude(
    series,
    series.some(({ findings }) => findings.some(({ level }) => level === 'problem')),
  );
}

export async function history(invocation: Invocation): Promise<void> {
  const limit = wholeNumberFlag(invocation.args, 'limit', 1) ?? 50;
  const entries = await (await openRotator(invocation)).history({ db: invocation.tenant, limit });
  const lines = entries.map(
    ({ at, by, db, detail }) =>
      `${style('dim', `${at.toISOString()}  ${printable(by)}`)}  ${printable(isForAll(invocation) ? `${db}: ${detail}` : detail)}`,
  );
  if (invocation.args.json) await printJson(entries);
  else await print(lines.join('\n') || 'Nothing has been done yet.');
}
