export { RotateError, type ErrorCode } from './errors.js';

export type { RotatorConfig } from './config/schema.js';
export type { TimeFormat } from './model/time-codec.js';
export type { Attention } from './maintain/job.js';
export type { Logger } from './maintain/logger.js';
export type { RotatorOptions } from './maintain/maintainer.js';
export type {
  CollectionStatus,
  ExportStatus,
  Finding,
  Forecast,
  SeriesCheck,
  SeriesReport,
  SeriesStatus,
  SeriesVerification,
  StepReport,
  VerifiedExport,
} from './maintain/report.js';
export {
  PassError,
  createRotator,
  type ChangeOptions,
  type EraseOptions,
  type HoldOptions,
  type PruneOptions,
  type Report,
  type Rotator,
} from './rotator.js';
export type { ErasedCounts, SeriesErasure } from './policies/erase/erasure.js';
export type { HistoryEntry } from './series/history.js';
export type { Progress } from './series/series.js';

export type { RotatingAggregationCursor } from './query/api/aggregation-cursor.js';
export {
  rotatingCollection,
  type PageOptions,
  type RotatingCollection,
  type RotatingCountOptions,
} from './query/api/collection.js';
export type { RotatingCollectionOptions } from './query/api/collection-options.js';
export type { RotatingFindCursor } from './query/api/find-cursor.js';
export type { RotatingIndexesCursor } from './query/api/indexes-cursor.js';
export type { Page } from './query/api/page.js';
export type { ReadOptions, RotatingFindOptions } from './query/plan/options.js';
export type { RotatingAggregateOptions } from './query/plan/output.js';
export type { Explanation } from './query/run/explain.js';
export type { SeriesOptions } from './query/run/shape.js';
export type {
  RotatingDeleteOptions,
  RotatingUpdateOptions,
} from './query/api/collection-writes.js';

export {
  keepLastCollection,
  type KeepLastCollection,
  type KeepLastOptions,
} from './policies/keep-last/collection.js';
export { WriterError, type Writer, type WriterOptions } from './write/writer.js';
