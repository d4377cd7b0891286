import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
import { RotateError } from '../../errors.js';
import { DatabaseTemplate } from '../../model/database-names.js';
import { Naming } from '../../model/naming.js';
import { copyOf } from '../../mongo/copy.js';
import type { Settings } from '../../series/state.js';
import type { ReadOptions } from './options.js';
import { checkPipeline, OUTPUT_STAGES, stageName } from './pipeline.js';

export type RotatingAggregateOptions = ReadOptions;

/** A pipeline that ends by writing. */
export interface Output {
  /** What comes before the last stage. */
  pipeline: Document[];
  stage: Document;
  /** With no `db`, the series' own. */
  target: { db?: string; coll: string };
}

export function outputOf(given: Document[]): Output | undefined {
  const last: unknown = Array.isArray(given) && given.at(-1);
  if (!isPlainObject(last) || !OUTPUT_STAGES.includes(stageName(last))) return undefined;
  const pipeline = copyOf(given);
  const stage = pipeline.pop()!;
  checkPipeline(pipeline);
  const named: Output['target'] | string | undefined =
    stage.$out ?? stage.$merge?.into ?? stage.$merge;
  const { db, coll } = typeof named === 'string' ? { coll: named, db: undefined } : (named ?? {});
  if (typeof coll === 'string' && ['string', 'undefined'].includes(typeof db))
    return { pipeline, stage, target: { db, coll } };
  throw new RotateError(
    'USAGE',
    `${stageName(stage)} needs a collection to write to, as a name or as { db, coll }.`,
  );
}

/** A write to one of these would get past the series' holds, fences and unique keys, or replace a whole period. */
export function checkTarget(
  { stage, target }: Output,
  series: { database: string; name: string },
  { exportTo, ...formats }: Partial<Settings> = {},
): void {
  const { coll } = target;
  const db = target.db || series.database;
  const role = new Naming(series.name, undefined, formats).parse(coll)?.role;
  const isExport =
    role === 'archive' &&
    exportTo &&
    'database' in exportTo &&
    new RegExp(
      new DatabaseTemplate(exportTo.database).patternFor(
        exportTo.sourceDatabase ?? series.database,
      ),
    ).test(db);
  const owner = coll.startsWith('mongo_rotate.')
    ? "one of mongo-rotate's own collections"
    : isExport
      ? `named as an export of the series "${series.name}"`
      : role && db === series.database && `a collection of the series "${series.name}"`;
  if (!owner) return;
  throw new RotateError(
    'UNSUPPORTED',
    `${stageName(stage)} cannot write to "${coll}", which is ${owner}. Write to another collection; to change the series, use updateMany or bulkWrite.`,
  );
}
