import type { Document } from 'mongodb';
import { isDeepStrictEqual } from 'node:util';
import { Calendar } from '../calendar/period.js';
import { isObjectId } from '../calendar/time-field.js';
import { listMembers } from '../catalog/members.js';
import type { AnySeries } from '../catalog/series.js';
import { STATE, type SeriesState, type Settings } from '../catalog/state.js';
import type { SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import type { RecordStep } from './lane.js';

const SAMPLE_SIZE = 100;

function zoneName(timeZone: string): string {
  return timeZone === 'UTC'
    ? timeZone
    : new Intl.DateTimeFormat('en-US', { timeZone }).resolvedOptions().timeZone;
}

export function calendarDiffers(config: SeriesConfig, recorded?: Settings): boolean {
  if (config.policy !== 'rotate' || !recorded?.period) return false;
  return (
    recorded.period !== config.period || zoneName(recorded.timezone!) !== zoneName(config.timezone)
  );
}

export function calendarFor(config: SeriesConfig, recorded?: Settings, change?: boolean): Calendar {
  if (config.policy !== 'rotate') return new Calendar('day', config.timezone);
  if (calendarDiffers(config, recorded) && !change) {
    throw new RotateError(
      'CONFIG',
      `"${config.name}" rotates by ${recorded!.period} in ${recorded!.timezone}, but the configuration says by ${config.period} in ${config.timezone}. Correct it, or change on purpose with "mongo-rotate rotate --change-calendar".`,
    );
  }
  const used = new Set([...(recorded?.earlierPeriods ?? []), recorded?.period ?? config.period]);
  used.delete(config.period);
  return new Calendar(config.period, config.timezone, [...used]);
}

function* datePaths(document: Document, prefix = ''): Generator<string> {
  for (const [name, value] of Object.entries(document)) {
    if (value instanceof Date) yield prefix + name;
    else if (value?.constructor === Object) yield* datePaths(value, `${prefix}${name}.`);
  }
}

/** Throws if most documents lack the time field. Returns whether there were any to look at. */
export async function sampleTimeField(series: AnySeries): Promise<boolean> {
  const { db, name, time } = series;
  const { live, archives } = await listMembers(db, series);
  const sources = [live, archives.at(-1)].flatMap((member) => member?.name ?? []);
  const samples = await Promise.all(
    sources.map((source) =>
      db
        .collection(source)
        .aggregate([{ $sample: { size: SAMPLE_SIZE } }])
        .toArray(),
    ),
  );
  const sample = samples.flat();
  const most = (documents: Document[]): boolean => documents.length * 2 >= sample.length;
  const dated = sample.filter((document) => time.instantOf(time.valueIn(document)) !== undefined);
  if (most(dated)) return sample.length > 0;

  const paths = sample.flatMap((document) => [
    ...datePaths(document),
    ...(isObjectId(document._id) ? ['_id'] : []),
  ]);
  const counts = new Map<string, number>();
  for (const path of paths) counts.set(path, (counts.get(path) ?? 0) + 1);
  const usable = [...counts]
    .filter(([, count]) => count * 2 >= sample.length)
    .map(([path]) => `"${path}"`);
  throw new RotateError(
    'CONFIG',
    `timeField "${time.path}" is ${time.isId ? 'an ObjectId' : 'a Date'} in only ${dated.length} of ${sample.length} sampled documents of "${name}". ` +
      (usable.length > 0
        ? `Set timeField (or --time-field) to ${usable.join(' or ')}.`
        : 'No field would do: store the time as a BSON Date, or use an ObjectId as _id.'),
  );
}

/** The settings to record. The time field is sampled until documents have once borne it out. */
export async function settingsFor(series: AnySeries, recorded?: Settings): Promise<Settings> {
  const { config, calendar, time } = series;
  const usesTime =
    config.policy === 'rotate' ||
    config.policy === 'ttl' ||
    (config.policy === 'keepLast' && config.timeField);
  const known = recorded?.sampled && recorded.timeField === time.path;
  return {
    policy: config.policy,
    timeField: time.path,
    sampled: Boolean(usesTime && (known || (await sampleTimeField(series)))),
    ...(config.policy === 'rotate' && {
      period: config.period,
      earlierPeriods: [...calendar.earlierUnits],
      timezone: config.timezone,
      appendOnly: config.appendOnly,
      ...(config.exportTo && { exportTo: config.exportTo }),
    }),
    ...(config.policy === 'keepLast' && { by: config.by, keep: config.keep }),
  };
}

export function recordSettings(
  config: SeriesConfig,
  settings: Settings,
  state: SeriesState,
): RecordStep[] {
  if (isDeepStrictEqual(settings, state.settings)) return [];
  return [
    {
      action: 'record',
      collection: config.name,
      reason: 'note the settings',
      set: { settings },
      // A period of the old calendar means nothing in the new one.
      unset: calendarDiffers(config, state.settings) ? ['live', 'retainedIn'] : [],
    },
  ];
}

/** Has the server parse validators, filters and collations now, and not first at the period's end. */
export async function checkExpressions({ db, config }: AnySeries): Promise<void> {
  const parts: Document[] = [
    ...config.indexes,
    ...(config.policy === 'rotate' ? [config.options] : []),
  ];
  for (const { validator, partialFilterExpression, collation } of parts) {
    const filter: Document | undefined = validator ?? partialFilterExpression;
    if (filter ?? collation)
      await db
        .collection(STATE)
        .findOne({ $and: [{ _id: { $in: [] } }, filter ?? {}] }, { collation });
  }
}
