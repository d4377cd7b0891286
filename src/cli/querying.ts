import type { Document } from 'mongodb';
import { chooseOne } from '../config/choose.js';
import { needsTime } from '../config/needs-time.js';
import { sampleTimeField } from '../maintain/preflight.js';
import type { TimeCodec } from '../model/time-codec.js';
import { findCollection } from '../mongo/collections.js';
import { ownDatabase } from '../mongo/database.js';
import { VerbatimDb } from '../mongo/verbatim.js';
import { rotatingCollection, type RotatingCollection } from '../query/api/collection.js';
import type { ExportOptions, RotatingFindOptions } from '../query/plan/options.js';
import { both } from '../query/plan/targets.js';
import { shapeFor, type SeriesOptions } from '../query/run/shape.js';
import type { SeriesId, SeriesShape } from '../series/series.js';
import { readState, type Settings } from '../series/state.js';
import { wholeNumberFlag, type Invocation } from './invocation.js';
import { periodsInStore, warnOfExportsLeftOut } from './left-out.js';
import { parseFields, parseFilter } from './parse-query.js';
import { readRange, type AskedRange } from './range.js';
import { warnOfUnknownNames } from './unknown-names.js';

export interface OpenQuery {
  series: RotatingCollection;
  seriesOptions: SeriesOptions;
  zone: string;
  time: TimeCodec;
  range: AskedRange;
  filter: Document;
  options: Pick<RotatingFindOptions, 'sort' | 'skip' | 'limit' | 'projection'>;
  /** Says on stderr if the filter's range has exported periods that are not read. */
  warnOfExports: (filter: Document) => Promise<void>;
}

/** The schema is slow to load, so a query with no configuration file does without it. */
async function seriesToRead({
  hasFile,
  input,
  collection,
}: Invocation): Promise<[name: string, options: SeriesOptions & ExportOptions, policy?: string]> {
  if (!hasFile) {
    const [name, { retention, ...options }] = Object.entries<Document>(input.collections)[0]!;
    return [name, options];
  }
  const { parseConfig } = await import('../config/schema.js');
  const config = chooseOne(parseConfig(input).series, collection);
  // A setting that the file leaves out is taken from the series' state.
  const { settings, timezone: topLevel } = config.stated;
  const {
    timeField,
    timeFormat,
    nameFormat,
    period,
    timezone = topLevel,
    appendOnly = false,
  } = settings;
  const exportTo = config.policy === 'rotate' ? config.exportTo : undefined;
  return [
    config.name,
    { timeField, timeFormat, nameFormat, period, timezone, appendOnly, exportTo },
    config.policy,
  ];
}

/** A query by a time field that the documents lack would find nothing, and look like an answer. */
async function checkTimeField(
  series: SeriesShape & SeriesId,
  recorded?: Settings,
  policy = recorded?.policy,
): Promise<void> {
  if (policy && !needsTime(policy)) return;
  if (recorded?.sampled && series.time.isNamedBy(recorded)) return;
  if (!policy && (await findCollection(series.db, series.name))?.options.capped) return;
  await sampleTimeField(series);
}

export async function openQuery(
  invocation: Invocation,
  { readsByTime = false, printsDocuments = true } = {},
): Promise<OpenQuery> {
  const { args, db } = invocation;
  const [name, seriesOptions, policy] = await seriesToRead(invocation);
  const series = rotatingCollection(printsDocuments ? new VerbatimDb(db) : db, name, {
    ...seriesOptions,
    includeExports: args.includeExports,
  });
  const [skip, limit] = [wholeNumberFlag(args, 'skip'), wholeNumberFlag(args, 'limit')];
  // Before connecting, so that a typing error is reported as one.
  await parseFilter(args.filter, 'UTC');
  await db.client.connect();

  // A store that cannot be read is reported by the query itself.
  const hasExports = async (): Promise<boolean> =>
    (await periodsInStore(series).catch(() => [])).length > 0;
  const { settings } = await warnOfUnknownNames(
    { ...invocation, collection: name },
    readState({ db: ownDatabase(db), name }),
    args.includeExports ? { hasExports } : {},
  );
  const shape = shapeFor(name, seriesOptions, settings);
  const { time } = shape;
  const { zone } = shape.calendar;
  const range = readRange(args, zone);
  const inRange = time.query(range.start, range.end);
  const typed = await parseFilter(args.filter, zone);
  const sort = await parseFields('sort', args.sort, zone);
  const projection = await parseFields('projection', args.project, zone);
  const clashes = Object.keys(inRange).some((key) => key in typed);
  const filter = clashes ? both(typed, inRange) : { ...typed, ...inRange };
  if (readsByTime || time.path in inRange)
    await checkTimeField({ db: ownDatabase(db), ...shape }, settings, policy);
  async function warnOfExports(asked: Document): Promise<void> {
    if (args.includeExports) return;
    const isUnrecorded = seriesOptions.exportTo && !settings?.exportTo;
    await warnOfExportsLeftOut(
      { db: ownDatabase(db), ...shape },
      asked,
      isUnrecorded ? series : undefined,
    );
  }
  return {
    series,
    seriesOptions,
    zone,
    time,
    range,
    filter,
    warnOfExports,
    options: { sort, projection, skip, limit },
  };
}
