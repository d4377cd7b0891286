import type { TimeCodec, TimeFormat } from './codecs/codec.js';
import { DateCodec, ObjectIdCodec } from './codecs/date.js';
import { EpochCodec } from './codecs/epoch.js';
import { IsoCodec } from './codecs/iso.js';

export {
  ALL_TIME,
  LOW_RANK,
  NULL_RANK,
  QUARTER_HOUR_MS,
  recordedFormat,
  TIME_FORMATS,
  TimeCodec,
  type Rank,
  type TimeFormat,
} from './codecs/codec.js';
export { isObjectId } from './codecs/date.js';

/** `zone` is the series' own, in which an ISO string's date and clock are read. */
export function timeCodec(path: string, format: TimeFormat = 'date', zone = 'UTC'): TimeCodec {
  if (format === 'iso') return new IsoCodec(path, zone);
  if (format !== 'date') return new EpochCodec(path, format);
  return path === '_id' ? new ObjectIdCodec(path) : new DateCodec(path);
}
