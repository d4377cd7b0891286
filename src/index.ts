export { RotateError, type ErrorCode } from './errors.js';

export type { HistoryEntry } from './catalog/history.js';
export type { Progress } from './catalog/series.js';
export type { RotatorConfig } from './config/schema.js';
export type { Finding, SeriesCheck } from './lifecycle/check.js';
export type { RotatorOptions, SeriesReport } from './lifecycle/keeper.js';
export type { Attention } from './lifecycle/lane.js';
export type { Logger, StepReport } from './lifecycle/pass.js';
export {
  createRotator,
  PassError,
  type ChangeOptions,
  type HoldOptions,
  type Report,
  type Rotator,
} from './lifecycle/rotator.js';
export type { CollectionStatus, SeriesStatus } from './lifecycle/status.js';

export type { RotatingAggregationCursor } from './query/aggregation-cursor.js';
export {
  rotatingCollection,
  type PageOptions,
  type RotatingCollection,
  type RotatingCountOptions,
} from './query/collection.js';
export type { RotatingDeleteOptions, RotatingUpdateOptions } from './query/edit.js';
export type { Explanation } from './query/explain.js';
export type { RotatingFindCursor } from './query/find-cursor.js';
export type { SeriesOptions } from './query/layout.js';
export type { ReadOptions, RotatingFindOptions } from './query/options.js';
export type { Page } from './query/page.js';

export { WriterError, type Writer, type WriterOptions } from './ingest/writer.js';
export {
  keepLastCollection,
  type KeepLastCollection,
  type KeepLastOptions,
} from './policies/keep-last-collection.js';
