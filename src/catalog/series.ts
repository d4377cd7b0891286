import type { Db } from 'mongodb';
import type { RotateConfig, SeriesConfig } from '../config/schema.js';
import type { SeriesShape } from './members.js';
import type { Server } from './server.js';

export interface Progress {
  /** What is being done, such as "refile events-202610". */
  task: string;
  done: number;
  total?: number;
}

/** One configured series, with all that working on it takes. */
export interface Series<C extends SeriesConfig = RotateConfig> extends SeriesShape {
  db: Db;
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
