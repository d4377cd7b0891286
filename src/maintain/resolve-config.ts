import type { Document } from 'mongodb';
import { parseSeries, type SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import type { SeriesState } from '../series/state.js';

/** The record, written as a configuration file would have it. */
function recordedSettings({ _id: name, settings, view }: SeriesState): Document {
  const { policy, timeField, period, timezone, appendOnly, exportTo } = settings!;
  const { maxSize, refileLimit, expireAfter, size, max, by, keep, retentionOff } = settings!;
  // Naming the default would have it sampled, and keepLast does without a time.
  if (policy === 'keepLast')
    return { policy, by, keep, ...(timeField !== 'time' && { timeField }) };
  if (policy === 'capped' && size) return { policy, timeField, size, max };
  if (policy === 'ttl' && expireAfter !== undefined)
    return { policy, timeField, expireAfter: `${expireAfter}s` };
  if (policy !== 'rotate') {
    throw new RotateError(
      'CONFIG',
      `"${name}" has policy ${policy}, and its limit has not been recorded yet. Pass --config.`,
    );
  }
  const { periods, maxSize: most, pauseAbove } = settings!.retention ?? {};
  const retention =
    (periods ?? most) && !retentionOff ? { periods, maxSize: most, pauseAbove } : undefined;
  return {
    timeField,
    period,
    timezone,
    appendOnly,
    exportTo,
    view,
    maxSize,
    refileLimit,
    retention,
  };
}

/**
 * The settings that a series is served with: what was stated, over what is recorded. Flags alone
 * leave all the rest to the record. A file states the whole policy, but may leave out the time
 * field, period and zone, unless it is being used to change them.
 */
export function resolveConfig(
  { name, stated }: SeriesConfig,
  state: SeriesState,
  changeCalendar = false,
): SeriesConfig {
  const { settings, isComplete } = stated;
  const recorded = state.settings;
  if (!isComplete && recorded) {
    const base = recordedSettings(state);
    const retention = settings.retention && { ...base.retention, ...settings.retention };
    return parseSeries(name, stated, { ...base, ...settings, ...(retention && { retention }) });
  }
  const staysRotating = recorded?.policy === 'rotate' && (settings.policy ?? 'rotate') === 'rotate';
  if (!staysRotating || changeCalendar) return parseSeries(name, stated, settings);
  const {
    timeField = recorded.timeField,
    period = recorded.period,
    timezone = stated.timezone ?? recorded.timezone,
  } = settings;
  return parseSeries(name, stated, { ...settings, timeField, period, timezone });
}
