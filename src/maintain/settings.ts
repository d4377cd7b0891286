import { BSON } from 'mongodb';
import { isDeepStrictEqual } from 'node:util';
import type { SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import { Calendar } from '../model/period.js';
import { timeCodec } from '../model/time-codec.js';
import {
  describeRetention,
  describeStore,
  policyToRecord,
} from '../policies/rotate/confirmed-policy.js';
import { activeHolds } from '../series/holds.js';
import type { AnySeries } from '../series/series.js';
import type { SeriesState, Settings } from '../series/state.js';
import type { RecordStep, Request } from './job.js';
import { sampleTimeField } from './preflight.js';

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

/** Whether documents have their time in this field. One that none has may be corrected freely. */
async function isInUse(series: AnySeries, { timeField, sampled }: Settings): Promise<boolean> {
  return (
    Boolean(sampled) ||
    sampleTimeField({ ...series, time: timeCodec(timeField) }).catch((error: unknown) =>
      error instanceof RotateError && error.code === 'CONFIG'
        ? false
        : Promise.reject(error as Error),
    )
  );
}

/** Throws for the changes that would judge a rotating series' documents by another rule. */
export async function refuseUnsafeChanges(
  series: AnySeries,
  state: SeriesState,
  changeCalendar = false,
): Promise<void> {
  const { name, config, time } = series;
  const recorded = state.settings;
  if (config.policy !== 'rotate') {
    const [hold] = state.holds ? activeHolds(state, await series.now()) : [];
    if (!hold) return;
    throw new RotateError(
      'CONFIG',
      `"${name}" has a hold on ${hold.period}, which policy ${config.policy} would not respect. Keep policy rotate, or release its holds first.`,
    );
  }
  if (changeCalendar || recorded?.policy !== 'rotate' || recorded.timeField === time.path) return;
  if (await isInUse(series, recorded)) {
    throw new RotateError(
      'CONFIG',
      `"${name}" has its time in "${recorded.timeField}", but the configuration says timeField "${time.path}". Correct it, or change on purpose with "mongo-rotate rotate --change-calendar".`,
    );
  }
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
      maxSize: config.maxSize,
      refileLimit: config.refileLimit,
    }),
    ...(config.policy === 'ttl' && { expireAfter: config.expireAfter }),
    ...(config.policy === 'capped' && { size: config.size, max: config.max }),
    ...(config.policy === 'keepLast' && { by: config.by, keep: config.keep }),
  };
}

function describePolicy({ retention, retentionOff, exportTo }: Settings): string {
  const kept = retention && !retentionOff ? describeRetention(retention) : 'everything';
  return `keep ${kept}${exportTo ? `, and export to ${describeStore(exportTo)}` : ''}`;
}

export function recordSettings(
  config: SeriesConfig,
  described: Settings,
  state: SeriesState,
  request: Request = {},
): RecordStep[] {
  const recorded = state.settings;
  const { retention, retentionOff, exportTo } = recorded ?? {};
  // Another policy leaves these alone, in case the series rotates again.
  const policy =
    config.policy === 'rotate'
      ? policyToRecord(config, recorded, request)
      : { retention, retentionOff, exportTo };
  // As it will be stored, which is without what is undefined.
  const settings = BSON.deserialize(BSON.serialize({ ...described, ...policy })) as Settings;
  if (recorded && isDeepStrictEqual(settings, recorded)) return [];
  const isChange = recorded && describePolicy(recorded) !== describePolicy(settings);
  return [
    {
      action: 'record',
      collection: config.name,
      reason: 'note the settings',
      set: { settings },
      // A period of the old calendar means nothing in the new one.
      unset: calendarDiffers(config, recorded) ? ['live', 'retainedIn'] : [],
      change: isChange ? describePolicy(settings) : undefined,
    },
  ];
}
