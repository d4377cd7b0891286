import { DEFAULT_FORMATS, unitOfFormat } from '../../model/name-format.js';
import { Naming } from '../../model/naming.js';
import { Calendar, type Unit } from '../../model/period.js';
import type { TimeFormat } from '../../model/time-codec.js';
import { seriesShape, type SeriesShape } from '../../series/series.js';
import type { Settings } from '../../series/state.js';

/** Each defaults to what the daemon recorded, and then to the configuration's default. */
export interface SeriesOptions {
  timeField?: string;
  timeFormat?: TimeFormat;
  nameFormat?: string;
  period?: Unit;
  timezone?: string;
  appendOnly?: boolean;
}

function formatsOf({ period, nameFormat, earlierNameFormats = [] }: Settings): string[] {
  const last = nameFormat ?? (period && DEFAULT_FORMATS[period]);
  return last ? [last, ...earlierNameFormats] : earlierNameFormats;
}

export function shapeFor(name: string, options: SeriesOptions, recorded?: Settings): SeriesShape {
  // The archives under the recorded formats belong to the series, whichever one is given.
  const earlierNameFormats = recorded ? formatsOf(recorded) : [];
  const { nameFormat = recorded?.nameFormat } = options;
  const {
    period = recorded?.period ?? unitOfFormat(nameFormat ?? '') ?? 'month',
    timezone = recorded?.timezone ?? 'UTC',
    timeField = recorded?.timeField,
    timeFormat = recorded?.timeFormat,
  } = options;
  const otherUnits = [nameFormat ?? '', ...earlierNameFormats].flatMap(
    (one) => unitOfFormat(one) ?? [],
  );
  const calendar = new Calendar(period, timezone, [
    ...otherUnits,
    ...(recorded?.earlierPeriods ?? []),
  ]);
  const naming = new Naming(name, calendar, { nameFormat, earlierNameFormats });
  return { ...seriesShape(name, calendar, timeField, timeFormat), naming };
}
