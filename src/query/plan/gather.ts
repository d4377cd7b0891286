import type { Document } from 'mongodb';
import { isPlainObject } from '../../documents.js';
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

/** The top-level fields that the stages read. Undefined if they may read any, or pass any on. */
function fieldsRead(stages: Document[]): string[] | undefined {
  const paths = ['_id'];
  for (const stage of stages) {
    const name = stageName(stage);
    const body: unknown = stage[name];
    if (name === '$limit' || name === '$skip') continue;
    if (name === '$sort' || name === '$project')
      paths.push(...fieldsOf(body).map(([path]) => String(path)));
    if (name === '$sort') continue;
    const isProjection = name === '$project' && isPlainObject(body) && isInclusion(body);
    if (!isProjection && name !== '$group') return undefined;
    const readsAny =
      hasOperator(body, '$getField', 'sortBy') ||
      someField(body, (_, value) => {
        if (typeof value !== 'string' || !value.startsWith('$')) return false;
        if (!value.startsWith('$$')) paths.push(value.slice(1));
        return /^\$\$(ROOT|CURRENT)/.test(value);
      });
    const fields = paths.map((path) => path.split('.')[0]!);
    return readsAny || fields.some((field) => /^($|\$)/.test(field)) ? undefined : fields;
  }
  return undefined;
}

/** A stage that leaves out what `rest` has no use for, so that more documents fit in one command. */
export function narrowedFor(rest: Document[]): Document[] {
  const fields = fieldsRead(rest);
  return fields ? [{ $project: Object.fromEntries(fields.map((field) => [field, 1])) }] : [];
}
