import type { Document } from 'mongodb';
import { parseInstant } from '../calendar/instant.js';
import { TimeField } from '../calendar/time-field.js';
import { ownDatabase } from '../catalog/database.js';
import { readState } from '../catalog/state.js';
import { chooseOne } from '../config/choose.js';
import { RotateError } from '../errors.js';
import { rotatingCollection, type RotatingCollection } from '../query/collection.js';
import type { Explanation } from '../query/explain.js';
import type { SeriesOptions } from '../query/layout.js';
import type { RotatingFindOptions } from '../query/options.js';
import { both } from '../query/targets.js';
import { printable } from '../text.js';
import { wholeNumberFlag, type Arguments, type Invocation } from './invocation.js';
import { print, printJson } from './output.js';
import { parseFields, parseFilter } from './parse-query.js';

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
}: Invocation): Promise<[string, SeriesOptions]> {
  if (!hasFile) {
    const [name, { retention, ...options }] = Object.entries<Document>(input.collections)[0]!;
    return [name, options];
  }
  const { parseConfig } = await import('../config/schema.js');
  const config = chooseOne(parseConfig(input).series, collection);
  const { name, timeField, timezone } = config;
  return [
    name,
    {
      timeField,
      timezone,
      ...(config.policy === 'rotate' && { period: config.period, appendOnly: config.appendOnly }),
    },
  ];
}

function rangeFilter({ from, to }: Arguments, time: TimeField, zone: string): Document {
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

export async function openQuery(invocation: Invocation): Promise<OpenQuery> {
  const { args, db } = invocation;
  const [name, seriesOptions] = await seriesToRead(invocation);
  const series = rotatingCollection(db, name, seriesOptions);
  const [skip, limit] = [wholeNumberFlag(args, 'skip'), wholeNumberFlag(args, 'limit')];
  // Before connecting, so that a typing error is reported as one.
  if (args.filter !== undefined) await parseFilter(args.filter, 'UTC');
  await db.client.connect();

  const { settings } = await readState(ownDatabase(db), name);
  const zone = seriesOptions.timezone ?? settings?.timezone ?? 'UTC';
  const time = new TimeField(seriesOptions.timeField ?? settings?.timeField ?? 'time');
  const range = rangeFilter(args, time, zone);
  const typed = args.filter === undefined ? {} : await parseFilter(args.filter, zone);
  const sort = args.sort === undefined ? undefined : await parseFields('sort', args.sort, zone, -1);
  const projection =
    args.project === undefined ? undefined : await parseFields('projection', args.project, zone, 0);
  const filter = time.path in typed ? both(typed, range) : { ...typed, ...range };
  return { series, seriesOptions, zone, filter, options: { sort, projection, skip, limit } };
}

export function printExplanation(explanation: Explanation, { json }: Arguments): Promise<void> {
  if (json) return printJson(explanation);
  const lines = explanation.collections.map(({ name, read, reason }) =>
    printable(`${read ? 'read' : 'skip'}  ${name}: ${reason}`),
  );
  return print(`strategy: ${explanation.strategy}`, ...lines);
}
