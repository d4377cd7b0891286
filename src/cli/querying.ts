import type { Db, Document } from 'mongodb';
import { chooseOne } from '../config/choose.js';
import { RotateError } from '../errors.js';
import { sampleTimeField } from '../maintain/preflight.js';
import { parseInstant } from '../model/instant.js';
import { Calendar } from '../model/period.js';
import { timeCodec, TimeCodec } from '../model/time-codec.js';
import { findCollection } from '../mongo/collections.js';
import { ownDatabase } from '../mongo/database.js';
import { rotatingCollection, type RotatingCollection } from '../query/api/collection.js';
import { VerbatimDb } from '../query/api/verbatim.js';
import type { RotatingFindOptions } from '../query/plan/options.js';
import { both } from '../query/plan/targets.js';
import type { Explanation } from '../query/run/explain.js';
import type { SeriesOptions } from '../query/run/layout.js';
import { seriesShape, type SeriesShape } from '../series/series.js';
import { readState, type Settings } from '../series/state.js';
import { printable } from '../text.js';
import { wholeNumberFlag, type Arguments, type Invocation } from './invocation.js';
import { print, printJson } from './output.js';
import { parseFields, parseFilter } from './parse-query.js';
import { warnOfUnknownNames } from './unknown-names.js';

export interface OpenQuery {
  series: RotatingCollection;
  seriesOptions: SeriesOptions;
  zone: string;
  filter: Document;
  options: Pick<RotatingFindOptions, 'sort' | 'skip' | 'limit' | 'projection'>;
}

/** The schema is slow to load, and a query with no file has no need of it. */
async function seriesToRead({
  hasFile,
  input,
  collection,
}: Invocation): Promise<[name: string, options: SeriesOptions, policy?: string]> {
  if (!hasFile) {
    const [name, { retention, ...options }] = Object.entries<Document>(input.collections)[0]!;
    return [name, options];
  }
  const { parseConfig } = await import('../config/schema.js');
  const config = chooseOne(parseConfig(input).series, collection);
  // What the file leaves out is as recorded.
  const { settings, timezone: topLevel } = config.stated;
  const { timeField, period, timezone = topLevel, appendOnly = false } = settings;
  return [config.name, { timeField, period, timezone, appendOnly }, config.policy];
}

function rangeFilter({ from, to }: Arguments, time: TimeCodec, zone: string): Document {
  const [start, end] = [from, to].map((text) =>
    text === undefined ? undefined : parseInstant(text, zone).getTime(),
  );
  if (start === undefined && end === undefined) return {};
  if (start! > end!) throw new RotateError('USAGE', '--from is later than --to. Swap them.');
  return {
    [time.path]: {
      ...(start !== undefined && { $gte: time.bound(start) }),
      ...(end !== undefined && { $lt: time.bound(end) }),
    },
  };
}

/** A query by a time field that the documents lack would find nothing, and look like an answer. */
async function checkTimeField(
  series: SeriesShape & { db: Db },
  recorded?: Settings,
  policy = recorded?.policy,
): Promise<void> {
  if (policy === 'capped' || policy === 'keepLast') return;
  if (recorded?.sampled && recorded.timeField === series.time.path) return;
  if (!policy && (await findCollection(series.db, series.name))?.options.capped) return;
  await sampleTimeField(series);
}

export async function openQuery(
  invocation: Invocation,
  { readsByTime = false, printsDocuments = true } = {},
): Promise<OpenQuery> {
  const { args, db } = invocation;
  const [name, seriesOptions, policy] = await seriesToRead(invocation);
  const series = rotatingCollection(printsDocuments ? new VerbatimDb(db) : db, name, seriesOptions);
  const [skip, limit] = [wholeNumberFlag(args, 'skip'), wholeNumberFlag(args, 'limit')];
  // Before connecting, so that a typing error is reported as one.
  if (args.filter !== undefined) await parseFilter(args.filter, 'UTC');
  await db.client.connect();

  const { settings } = await warnOfUnknownNames(
    { ...invocation, collection: name },
    readState(ownDatabase(db), name),
  );
  const zone = seriesOptions.timezone ?? settings?.timezone ?? 'UTC';
  const time = timeCodec(seriesOptions.timeField ?? settings?.timeField ?? 'time');
  const range = rangeFilter(args, time, zone);
  const typed = args.filter === undefined ? {} : await parseFilter(args.filter, zone);
  const sort = args.sort === undefined ? undefined : await parseFields('sort', args.sort, zone, -1);
  const projection =
    args.project === undefined ? undefined : await parseFields('projection', args.project, zone, 0);
  const filter = time.path in typed ? both(typed, range) : { ...typed, ...range };
  if (readsByTime || time.path in range) {
    const calendar = new Calendar(
      seriesOptions.period ?? settings?.period ?? 'month',
      zone,
      settings?.earlierPeriods,
    );
    await checkTimeField(
      { db: ownDatabase(db), ...seriesShape(name, calendar, time.path) },
      settings,
      policy,
    );
  }
  return { series, seriesOptions, zone, filter, options: { sort, projection, skip, limit } };
}

export function printExplanation(explanation: Explanation, { json }: Arguments): Promise<void> {
  if (json) return printJson(explanation);
  const lines = explanation.collections.map(({ name, read, reason }) =>
    printable(`${read ? 'read' : 'skip'}  ${name}: ${reason}`),
  );
  return print(`strategy: ${explanation.strategy}`, ...lines);
}
