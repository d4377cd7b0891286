import { isDeepStrictEqual } from 'node:util';
import { Calendar } from '../calendar/period.js';
import type { AnySeries } from '../catalog/series.js';
import { type SeriesState, type Settings } from '../catalog/state.js';
import type { SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import type { RecordStep } from './lane.js';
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
