import type { Document } from 'mongodb';
import type { RotateConfig } from '../../config/schema.js';
import { RotateError } from '../../errors.js';
import type { Request } from '../../maintain/job.js';
import type { Maintained } from '../../maintain/policy.js';
import { sampleTimeField } from '../../maintain/preflight.js';
import { Calendar } from '../../model/period.js';
import { timeCodec } from '../../model/time-codec.js';
import type { Series } from '../../series/series.js';
import type { SeriesState, Settings } from '../../series/state.js';
import { DAYS } from './confirmed-policy.js';
import { adoptsExpired } from './name-formats.js';

function zoneName(timeZone: string): string {
  return timeZone === 'UTC'
    ? timeZone
    : new Intl.DateTimeFormat('en-US', { timeZone }).resolvedOptions().timeZone;
}

export function calendarDiffers(config: RotateConfig, recorded?: Settings): boolean {
  if (!recorded?.period) return false;
  return (
    recorded.period !== config.period || zoneName(recorded.timezone!) !== zoneName(config.timezone)
  );
}

export function calendarFor(
  config: RotateConfig,
  recorded: Settings | undefined,
  { changeCalendar }: Request,
): Calendar {
  if (calendarDiffers(config, recorded) && !changeCalendar) {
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
async function isInUse(
  series: Series,
  { timeField, timeFormat, sampled }: Settings,
): Promise<boolean> {
  return (
    Boolean(sampled) ||
    sampleTimeField({ ...series, time: timeCodec(timeField, timeFormat) }).catch(
      (error: unknown) =>
        error instanceof RotateError && error.code === 'CONFIG'
          ? false
          : Promise.reject(error as Error),
    )
  );
}

/** Refuses a time field that would date the same documents differently. */
export async function acceptSettings(
  series: Maintained<RotateConfig>,
  { settings: recorded }: SeriesState,
  { changeCalendar, yes }: Request,
): Promise<Partial<Settings>> {
  const { name, config, calendar, time } = series;
  const { period, timezone, appendOnly, maxSize, refileLimit, retention } = config;
  // A clock that the caller supplies may step to the next period, or anywhere if pauses are turned off.
  series.clock.allowSteps(
    retention?.pauseAbove === false ? Infinity : 1.5 * DAYS[period].most * 86_400_000,
  );
  const hasChanged = recorded?.policy === 'rotate' && !time.isNamedBy(recorded);
  if (hasChanged && !changeCalendar && (await isInUse(series, recorded))) {
    const difference =
      recorded.timeField === time.path
        ? `timeFormat ${recorded.timeFormat ?? 'date'}, but the configuration says ${time.format}`
        : `its time in "${recorded.timeField}", but the configuration says timeField "${time.path}"`;
    throw new RotateError(
      'CONFIG',
      `"${name}" has ${difference}. Correct it, or change on purpose with "mongo-rotate rotate --change-calendar".`,
    );
  }
  const earlierPeriods = [...calendar.earlierUnits];
  const { nameFormat, earlierNameFormats } = series.naming.recorded;
  const waits = !yes && (recorded?.adoptedExpired ?? (await adoptsExpired(series, recorded)));
  const names = { nameFormat, earlierNameFormats, adoptedExpired: waits || undefined };
  const compression = config.compression === 'zstd' ? config.compression : undefined;
  return {
    period,
    earlierPeriods,
    timezone,
    ...names,
    appendOnly,
    compression,
    maxSize,
    refileLimit,
  };
}

/**
 * Flags alone leave all the rest to the record. A file states the whole policy, but may leave out
 * the time's field and format, the name format, the period and the zone, unless it is being used to change them.
 */
export function fillIn(
  { settings, isComplete, timezone: zone }: RotateConfig['stated'],
  { settings: recorded, view }: SeriesState,
  { changeCalendar }: Request,
): Document {
  if (isComplete && changeCalendar) return settings;
  if (isComplete) {
    const {
      timeField = recorded!.timeField,
      timeFormat = recorded!.timeFormat,
      nameFormat = recorded!.nameFormat,
      period = recorded!.period,
      timezone = zone ?? recorded!.timezone,
    } = settings;
    return { ...settings, timeField, timeFormat, nameFormat, period, timezone };
  }
  const { timeField, timeFormat, period, timezone, appendOnly, exportTo, maxSize, refileLimit } =
    recorded!;
  const { periods, maxSize: most, pauseAbove } = recorded!.retention ?? {};
  const kept =
    (periods ?? most) && !recorded!.retentionOff
      ? { periods, maxSize: most, pauseAbove }
      : undefined;
  const base = {
    timeField,
    timeFormat,
    nameFormat: recorded!.nameFormat,
    period,
    timezone,
    appendOnly,
    compression: recorded!.compression,
    exportTo,
    view,
    maxSize,
    refileLimit,
  };
  const merged: Document = { ...base, retention: kept, ...settings };
  if (settings.retention) merged.retention = { ...kept, ...settings.retention };
  return merged;
}
