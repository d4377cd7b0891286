import { parseInstant } from '../calendar/instant.js';
import { ownDatabase } from '../catalog/database.js';
import { readState } from '../catalog/state.js';
import { chooseSeries } from '../config/choose.js';
import { parseConfig, type SeriesConfig } from '../config/schema.js';
import { isSetupError, RotateError } from '../errors.js';
import type { RotatorOptions, SeriesReport } from '../lifecycle/keeper.js';
import {
  failureMessages,
  PassError,
  Rotator,
  type ChangeOptions,
  type Report,
} from '../lifecycle/rotator.js';
import { stopSignal, type Invocation } from './invocation.js';
import { EXIT, print, printJson, warn } from './output.js';
import { ProgressDisplay } from './progress.js';
import { reportLines } from './report-text.js';

/**
 * The series that a command works on. With no file, whatever the flags leave out is as the daemon
 * recorded it, so that a quick command cannot drop a period unexported or remove the view.
 */
export async function configuredSeries({
  db,
  input,
  hasFile,
  collection,
}: Invocation): Promise<SeriesConfig[]> {
  const all = chooseSeries(parseConfig(input).series, collection);
  await db.client.connect();
  if (hasFile) return all;
  const { name } = all[0]!;
  const { settings, view } = await readState(ownDatabase(db), name);
  if (!settings) return all;
  const { policy, timeField, period, timezone, appendOnly, exportTo } = settings;
  if (policy !== 'rotate')
    throw new RotateError(
      'CONFIG',
      `"${name}" has policy ${policy}, which only a file can describe. Pass --config.`,
    );
  const recorded = { timeField, period, timezone, appendOnly, exportTo, view };
  return parseConfig({ collections: { [name]: { ...recorded, ...input.collections[name] } } })
    .series;
}

export async function openRotator(
  invocation: Invocation,
  options: RotatorOptions = {},
): Promise<Rotator> {
  return new Rotator(invocation.db, await configuredSeries(invocation), options);
}

export function dateFlag(text: string | undefined, [series]: SeriesConfig[]): Date | undefined {
  return text === undefined ? undefined : parseInstant(text, series!.timezone);
}

/** Reports the failures, and gives the exit code. */
export function conclude(
  series: Pick<SeriesReport, 'name' | 'error'>[],
  needsPerson: boolean,
): number {
  for (const message of failureMessages(series)) warn(`mongo-rotate: ${message}`);
  const failed = series.flatMap(({ error }) => error ?? []);
  if (failed.length > 0)
    return failed.every(({ code }) => isSetupError(code)) ? EXIT.usage : EXIT.failed;
  return needsPerson ? EXIT.needsPerson : EXIT.done;
}

/** Runs a command that changes things, or its dry run, and reports it. */
export async function maintain(
  invocation: Invocation,
  work: (rotator: Rotator, options: ChangeOptions, series: SeriesConfig[]) => Promise<Report>,
): Promise<number> {
  const { dryRun = false, changeCalendar, json } = invocation.args;
  const series = await configuredSeries(invocation);
  const signal = stopSignal();
  const progress = new ProgressDisplay();
  const rotator = new Rotator(invocation.db, series, { signal, onProgress: progress.show });
  const report = await work(rotator, { dryRun, changeCalendar }, series)
    .catch((error: unknown) =>
      error instanceof PassError ? error.report : Promise.reject(error as Error),
    )
    .finally(() => progress.stop());

  await (json
    ? printJson({ dryRun, ...report })
    : print(...report.series.flatMap((one) => reportLines(one, dryRun))));
  if (signal.aborted)
    throw new RotateError('FAILED', 'Stopped before the end. Run it again to carry on.');
  return conclude(
    report.series,
    report.series.some(({ attention }) => attention.length > 0),
  );
}
