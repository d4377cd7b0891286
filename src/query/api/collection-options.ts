import type { CollectionOptions, Db } from 'mongodb';
import { RotateError } from '../../errors.js';
import { isZone, UNITS } from '../../model/period.js';
import { TIME_FORMATS } from '../../model/time-codec.js';
import { withDbOptions } from '../../mongo/database.js';
import { BSON_OPTIONS, refuseUnfit, type ExportOptions } from '../plan/options.js';
import type { SeriesOptions } from '../run/layout.js';

export type RotatingCollectionOptions = SeriesOptions & ExportOptions & CollectionOptions;

const SERIES_OPTIONS = [
  'timeField',
  'timeFormat',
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

export function checkCollectionOptions(options: RotatingCollectionOptions): void {
  const { period = 'month', timezone } = options;
  const unknown = Object.keys(options).find(
    (name) => !SERIES_OPTIONS.includes(name) && !DRIVER_OPTIONS.includes(name),
  );
  const fault = unknown
    ? `"${unknown}" is not an option. Use ${SERIES_OPTIONS.join(', ')}, or one of db.collection()`
    : !UNITS.includes(period)
      ? `"${period}" is not a period. Use ${UNITS.join(', ')}`
      : timezone &&
        !isZone(timezone) &&
        `"${timezone}" is not a zone. Use an IANA name like Europe/Paris`;
  if (fault) throw new RotateError('CONFIG', `${fault}.`);
  const { timeFormat = 'date' } = options;
  if (!TIME_FORMATS.includes(timeFormat)) {
    throw new RotateError(
      'CONFIG',
      `"${timeFormat}" is not a time format. Use ${TIME_FORMATS.join(', ')}.`,
    );
  }
  refuseUnfit(options);
}

/** A handle that gives every collection of the series the options that `db.collection()` would. */
export function withCollectionOptions(db: Db, options: RotatingCollectionOptions): Db {
  const own = Object.entries(options).filter(
    ([name, value]) => DRIVER_OPTIONS.includes(name) && value !== undefined && value !== null,
  );
  return own.length > 0 ? withDbOptions(db, Object.fromEntries(own)) : db;
}
