import type { Document } from 'mongodb';
import { isPlainObject, rootsOf } from '../../documents.js';
import type { RotateError } from '../../errors.js';
import type { PlanContext } from './layout.js';
import { unsupported } from './options.js';
import { fieldsOf, hasOperator, someField, stageName } from './pipeline.js';
import { isInclusion } from './projection.js';

/** A transaction refuses `$unionWith`, and a union cannot pass a hint on. */
export function allowsUnion({ layout, options }: PlanContext): boolean {
  return !layout.inTransaction && !options.hint;
}

/** Refuses `what` for want of a union. */
export function withoutUnion({ layout }: PlanContext, what: string, advice: string): RotateError {
  return layout.inTransaction
    ? unsupported(`In a transaction, ${what}`, `${advice}, or run it outside the transaction.`)
    : unsupported(`With the option "hint", ${what}`, `${advice}, or leave the hint out.`);
}

/** Stages that give new documents, made only of what their expressions name. */
const SUMMARIES = ['$group', '$bucket', '$bucketAuto', '$sortByCount', '$count'];

/** The paths that a filter reads. One with `$` stands for any. */
export function pathsMatched(filter: unknown): string[] {
  if (!isPlainObject(filter)) return ['$'];
  return Object.entries(filter).flatMap(([name, value]) =>
    ['$and', '$or', '$nor'].includes(name) && Array.isArray(value)
      ? value.flatMap(pathsMatched)
      : name,
  );
}

/** The top-level fields that the stages read. Undefined if they may read any, or pass any on. */
export function fieldsRead(stages: Document[]): string[] | undefined {
  const paths = ['_id'];
  for (const stage of stages) {
    const name = stageName(stage);
    const body: unknown = stage[name];
    if (name === '$match') paths.push(...pathsMatched(body));
    if (name === '$sort' || name === '$project')
      paths.push(...fieldsOf(body).map(([path]) => String(path)));
    if (['$limit', '$skip', '$match', '$sort'].includes(name)) continue;
    const isProjection = name === '$project' && isPlainObject(body) && isInclusion(body);
    const isLast = isProjection || SUMMARIES.includes(name) || name === '$replaceWith';
    if (!isLast && !['$unwind', '$set', '$addFields'].includes(name)) return undefined;
    // Setting `a.b` keeps the rest of `a`, which a later stage then names if it reads it.
    const readsAny =
      hasOperator(body, '$getField', 'sortBy') ||
      someField([body], (_, value) => {
        // What an object of another class holds is not known.
        if (typeof value === 'object' && value && 'toBSON' in value) return true;
        if (typeof value !== 'string' || !value.startsWith('$')) return false;
        const path = value.replace(/^\$(\$ROOT\.)?/, '');
        if (!path.startsWith('$')) paths.push(path);
        return /^\$(ROOT|CURRENT)/.test(path);
      });
    if (readsAny) return undefined;
    const fields = rootsOf(paths);
    if (isLast) return fields.some((field) => /^($|\$)/.test(field)) ? undefined : fields;
  }
  return undefined;
}

/** A stage that leaves out what `rest` has no use for, so that more documents fit in one command. */
export function narrowedFor(rest: Document[]): Document[] {
  const fields = fieldsRead(rest);
  return fields ? [{ $project: Object.fromEntries(fields.map((field) => [field, 1])) }] : [];
}
