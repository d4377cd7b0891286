import {
  describeStep,
  type Finding,
  type SeriesReport,
  type StepReport,
} from '../maintain/report.js';
import { Calendar } from '../model/period.js';
import { plural, printable } from '../text.js';
import { style } from './output.js';

export function formatTime(date: Date, zone: string): string {
  return new Calendar('day', zone).format(date.getTime());
}

export function sumOf<K extends string>(items: Partial<Record<K, number>>[], field: K): number {
  return items.reduce((total, one) => total + (one[field] ?? 0), 0);
}

const LEVEL_COLOURS = { ok: 'green', note: 'cyan', problem: 'yellow' } as const;

export function findingLine({ level, message }: Pick<Finding, 'level' | 'message'>): string {
  return `${style(LEVEL_COLOURS[level], level.padEnd(7))} ${printable(message)}`;
}

/** A first run over years of archives fences each one. One line stands for all those steps. */
function withFencesAsOne(steps: StepReport[]): StepReport[] {
  const fences = steps.filter(({ action, outcome }) => action === 'fence' && !outcome);
  if (fences.length <= 3) return steps;
  const all = {
    action: 'fence',
    collection: plural(fences.length, 'archive'),
    reason: 'so that reads of other periods can skip them',
  };
  return steps.flatMap((step) => (step === fences[0] ? all : fences.includes(step) ? [] : step));
}

export function reportLines(report: SeriesReport, dryRun: boolean): string[] {
  const { name, steps, attention, notes, nextRotation, cutoff, timezone, error } = report;
  const at = (date: Date): string => `${formatTime(date, timezone)} ${timezone}`;
  const rotatesNow = dryRun && steps.some(({ action }) => action === 'rotate');
  const outlook = [
    ...(steps.length + attention.length === 0 ? ['nothing to do'] : []),
    ...(nextRotation && !rotatesNow ? [`next rotation on ${at(nextRotation)}`] : []),
    ...(cutoff ? [`the retention cut-off is ${at(cutoff)}`] : []),
  ];
  return [
    ...withFencesAsOne(steps).map((step) =>
      printable(`${dryRun ? 'would ' : ''}${describeStep(step)}`),
    ),
    ...(error || outlook.length === 0 ? [] : [printable(`${name}: ${outlook.join('; ')}`)]),
    ...notes.map(printable),
    ...attention.map(({ message }) => style('yellow', printable(message))),
  ];
}
