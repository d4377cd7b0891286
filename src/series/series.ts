import type { Db } from 'mongodb';
import type { RotateConfig, SeriesConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import { Naming } from '../model/naming.js';
import { Calendar } from '../model/period.js';
import { timeCodec, type TimeCodec, type TimeFormat } from '../model/time-codec.js';
import type { Server } from '../mongo/server.js';

/** Which series is meant: its database, and the name of its live collection. */
export interface SeriesId {
  db: Db;
  name: string;
  /** Its database is one of many, and no write may bring it back once it has been dropped. */
  isTenant?: boolean;
}

/** All that it takes to tell a series' collections and periods apart. */
export interface SeriesShape {
  name: string;
  calendar: Calendar;
  time: TimeCodec;
  naming: Naming;
}

export function seriesShape(
  name: string,
  calendar: Calendar,
  timeField = 'time',
  timeFormat?: TimeFormat,
): SeriesShape {
  return {
    name,
    calendar,
    time: timeCodec(timeField, timeFormat, calendar.zone),
    naming: new Naming(name, calendar),
  };
}

export interface Progress {
  /** What is being done, such as "refile events-202610". */
  task: string;
  done: number;
  total?: number;
}

/** One configured series, with all that working on it takes. */
export interface Series<C extends SeriesConfig = RotateConfig> extends SeriesId, SeriesShape {
  config: C;
  server: Server;
  now(): Promise<number>;
  signal?: AbortSignal;
  onProgress?(progress: Progress): void;
}

export type AnySeries = Series<SeriesConfig>;

export function isRotating(series: AnySeries): series is Series {
  return series.config.policy === 'rotate';
}

export function asRotating(series: AnySeries): Series {
  if (isRotating(series)) return series;
  throw new RotateError(
    'USAGE',
    `"${series.name}" has policy ${series.config.policy}, and so has no periods. Choose a rotating collection.`,
  );
}

/** The name that the series' exports are kept under. */
export function sourceDatabase({ db, config }: Series): string {
  return config.exportTo?.sourceDatabase ?? db.databaseName;
}
