import { chooseSeries } from '../config/choose.js';
import { parseConfig, type SeriesConfig } from '../config/schema.js';
import { isSetupError, RotateError } from '../errors.js';
import type { RotatorOptions } from '../maintain/maintainer.js';
import type { SeriesReport } from '../maintain/report.js';
import { parseInstant } from '../model/instant.js';
import { listCollections } from '../mongo/collections.js';
import { ownDatabase } from '../mongo/database.js';
import {
  failureMessages,
  maintainerFor,
  PassError,
  Rotator,
  type ChangeOptions,
  type Report,
} from '../rotator.js';
import { readRepairedState } from '../series/state-backup.js';
import { recordedSeries } from '../series/state.js';
import { fleetReportLines } from './fleet-text.js';
import { stopSignal, type Invocation } from './invocation.js';
import { EXIT, print, printJson, warn } from './output.js';
import { ProgressDisplay } from './progress.js';
import { reportLines } from './report-text.js';
import { warnOfUnknownNames } from './unknown-names.js';

/** The commands that are meant to work on a series that is not there yet. */
const MAY_CREATE = ['run', 'rotate', 'restore'];

export function configuredSeries({ input, hasFile, collection }: Invocation): SeriesConfig[] {
  return chooseSeries(parseConfig(input, hasFile).series, collection);
}

/** Whether the command is about every database that matches `databases`. */
export function isForAll({ input, tenant }: Invocation): boolean {
  return input.databases !== undefined && tenant === undefined;
}

function databasesOf({ input, hasFile }: Invocation): string[] | undefined {
  return parseConfig(input, hasFile).databases;
}

/** With `databases`, an empty report may come from a mistyped pattern or name. */
export function noticeNoSeries(invocation: Invocation, { series }: Report<unknown>): void {
  if (series.length > 0) return;
  const { tenant } = invocation;
  const names = configuredSeries(invocation)
    .map(({ name }) => `"${name}"`)
    .join(' or ');
  if (tenant !== undefined)
    throw new RotateError('USAGE', `Database "${tenant}" has no collection ${names}.`);
  const patterns = databasesOf(invocation)!.join(', ');
  warn(`mongo-rotate: warning: no database that matches ${patterns} has a collection ${names}.`);
}

/** For the commands that only look. With nothing said about any series, that is at all that are recorded. */
export async function openRotator(
  invocation: Invocation,
  options: RotatorOptions = {},
): Promise<Rotator> {
  const { db, hasFile, collection } = invocation;
  const configured = configuredSeries(invocation);
  const { name, stated } = configured[0]!;
  await db.client.connect();
  const databases = databasesOf(invocation);
  if (databases || hasFile || collection !== undefined || Object.keys(stated.settings).length > 0)
    return new Rotator(db, configured, options, databases);

  const own = ownDatabase(db);
  const recorded = await recordedSeries(own);
  const hasDefault =
    recorded.length === 0 ||
    recorded.includes(name) ||
    (await listCollections(own, { name })).length > 0;
  const names = new Set([...(hasDefault ? [name] : []), ...recorded]);
  const all = [...names].map((one) => ({ ...configured[0]!, name: one }));
  return new Rotator(db, all, options);
}

export async function zoneOf(invocation: Invocation, series: SeriesConfig): Promise<string> {
  if (isForAll(invocation)) return series.timezone;
  const { db } = invocation;
  const state = await readRepairedState({ db: ownDatabase(db), name: series.name });
  return maintainerFor(db, series).resolve(state).timezone;
}

/** A date that names no zone is read in the series' own. */
export async function dateFlag(
  invocation: Invocation,
  text: string | undefined,
  series: SeriesConfig,
): Promise<Date | undefined> {
  return text === undefined ? undefined : parseInstant(text, await zoneOf(invocation, series));
}

/** For `.catch()`: a pass in which some series failed still has a report to print. */
export function reportOfFailure<R extends Report = Report>(error: unknown): R {
  if (error instanceof PassError) return error.report as R;
  throw error;
}

/** Reports the failures, and gives the exit code. */
export function conclude(
  series: Pick<SeriesReport, 'db' | 'name' | 'error'>[],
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
  const { command, dryRun = false, changeCalendar, json } = invocation.args;
  const series = configuredSeries(invocation);
  const databases = databasesOf(invocation);
  await invocation.db.client.connect();
  // A hold on a mistyped series would protect nothing.
  if (!databases && !MAY_CREATE.includes(command))
    await warnOfUnknownNames(invocation, Promise.resolve());
  const signal = stopSignal();
  const progress = new ProgressDisplay();
  const rotator = new Rotator(
    invocation.db,
    series,
    { signal, onProgress: progress.show },
    databases,
  );
  const report = await work(rotator, { db: invocation.tenant, dryRun, changeCalendar }, series)
    .catch(reportOfFailure)
    .finally(() => progress.stop());

  if (!signal.aborted) noticeNoSeries(invocation, report);
  // A mistyped name may be why a restore has found no export.
  if (command === 'restore' && report.series.some(({ error }) => error?.code === 'USAGE'))
    await warnOfUnknownNames(invocation, Promise.resolve());
  const lines = isForAll(invocation)
    ? fleetReportLines(report.series, dryRun)
    : report.series.flatMap((one) => reportLines(one, dryRun));
  await (json ? printJson({ dryRun, ...report }) : print(...lines));
  if (signal.aborted)
    throw new RotateError('FAILED', 'Stopped before the end. Run it again to carry on.');
  return conclude(
    report.series,
    report.series.some(({ attention }) => attention.length > 0),
  );
}
