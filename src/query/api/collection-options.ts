import type { CollectionOptions, Db } from 'mongodb';
import { nearestName } from '../../config/nearest.js';
import { RotateError } from '../../errors.js';
import { checkNameFormat } from '../../model/name-format.js';
import { isZone, UNITS } from '../../model/period.js';
import { TIME_FORMATS } from '../../model/time-codec.js';
import { withDbOptions } from '../../mongo/database.js';
import { BSON_OPTIONS, refuseUnfit, type ExportOptions } from '../plan/options.js';
import type { SeriesOptions } from '../run/shape.js';

export type RotatingCollectionOptions = SeriesOptions & ExportOptions & CollectionOptions;

const SERIES_OPTIONS = [
  'timeField',
  'timeFormat',
  'nameFormat',
  'period',
  'timezone',
  'appendOnly',
  'includeExports',
  'exportTo',
];
const DRIVER_OPTIONS = [
  ...BSON_OPTIONS,
  'checkKeys',
  'fieldsAsRaw',
  'raw',
  'readConcern',
  'readPreference',
  'timeoutMS',
  'writeConcern',
];

function faultOf(options: RotatingCollectionOptions): string | undefined {
  const names = [...SERIES_OPTIONS, ...DRIVER_OPTIONS];
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown) {
    const near = nearestName(unknown, names);
    return `"${unknown}" is not an option. Use ${near ?? `${SERIES_OPTIONS.join(', ')}, or one of db.collection()`}`;
  }
  const { period = 'month', timezone, timeFormat = 'date', timeField, appendOnly } = options;
  if (!UNITS.includes(period)) return `"${period}" is not a period. Use ${UNITS.join(', ')}`;
  if (timezone && (typeof timezone !== 'string' || !isZone(timezone)))
    return `"${timezone}" is not a zone. Use an IANA name like Europe/Paris`;
  if (!TIME_FORMATS.includes(timeFormat))
    return `"${timeFormat}" is not a time format. Use ${TIME_FORMATS.join(', ')}`;
  if (typeof (timeField ?? '') !== 'string')
    return "timeField names one field. Write it like 'meta.at'";
  if (typeof (appendOnly ?? false) !== 'boolean') return 'appendOnly must be true or false';
  return undefined;
}

export function checkCollectionOptions(
  options: RotatingCollectionOptions,
  name = 'the series',
): void {
  const fault = faultOf(options);
  if (fault) throw new RotateError('CONFIG', `${fault}.`);
  if (options.nameFormat !== undefined) checkNameFormat(name, options.nameFormat, options.period);
  refuseUnfit(options);
}

/** A handle that gives every collection of the series the options that `db.collection()` would. */
export function withCollectionOptions(db: Db, options: RotatingCollectionOptions): Db {
  const own = Object.entries(options).filter(
    ([name, value]) => DRIVER_OPTIONS.includes(name) && value !== undefined && value !== null,
  );
  return own.length > 0 ? withDbOptions(db, Object.fromEntries(own)) : db;
}
