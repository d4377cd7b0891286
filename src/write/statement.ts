import type { Document } from 'mongodb';
import { entriesOf } from '../documents.js';
import { RotateError } from '../errors.js';
import { copyOf } from '../mongo/copy.js';
import { driverOf } from '../mongo/driver.js';
import { hasOperators } from '../query/plan/equalities.js';
import { unsupported } from '../query/plan/options.js';
import type { Outcome } from './apply.js';
import { NeedsRekeyLock, type WriteCall } from './call.js';
import { writeMany } from './many.js';
import { writeOne } from './one.js';
import type { Statement } from './options.js';

export type Method = 'updateOne' | 'updateMany' | 'replaceOne' | 'deleteOne' | 'deleteMany';

/** Checks and copies a write's arguments. They have the names that they have in `bulkWrite`. */
export function toStatement(call: WriteCall, method: Method, model: Document): Statement {
  const refuse = (message: string): never => {
    throw new (driverOf(call.db).MongoInvalidArgumentError)(message);
  };
  const isObject = (value: unknown): boolean => typeof value === 'object' && value !== null;
  if (!call.isAcknowledged)
    throw unsupported('The option "writeConcern" with w: 0', 'Use w: 1 or majority.');
  // The driver would take a missing filter for an empty one, and here that means every period.
  if (!isObject(model.filter) && method.startsWith('delete'))
    throw new RotateError('USAGE', 'Give a filter; {} matches every document.');
  if (!isObject(model.filter)) refuse('Selector must be a valid JavaScript object');
  const multi = method.endsWith('Many');
  const { filter: q, arrayFilters, collation, hint, sort } = model;
  const statement: Statement = copyOf({
    q,
    multi,
    arrayFilters: arrayFilters ?? undefined,
    collation: collation ?? undefined,
    hint: hint ?? undefined,
    sort: (!multi && sort) || undefined,
  });
  if (method.startsWith('delete')) return statement;

  const u: Document = copyOf(method === 'replaceOne' ? model.replacement : model.update);
  if (!isObject(u)) refuse('Document must be a valid JavaScript object');
  if (method === 'replaceOne' && hasOperators(u))
    refuse('Replacement document must not contain atomic operators');
  if (method !== 'replaceOne' && !hasOperators(u))
    refuse('Update document requires atomic operators');
  if (call.bson.ignoreUndefined) dropUndefined(statement.q, u, method !== 'replaceOne');
  return { ...statement, u, upsert: model.upsert === true };
}

/** The serializer will leave these out, so they must not count as changes or conditions. */
function dropUndefined(filter: Document, update: Document, isUpdate: boolean): void {
  const groups = isUpdate && !Array.isArray(update) ? Object.values<unknown>(update) : [update];
  for (const fields of [filter, ...groups])
    for (const [name, value] of entriesOf(fields))
      if (value === undefined) delete (fields as Document)[name];
}

export function runStatement(call: WriteCall, statement: Statement): Promise<Outcome> {
  const run = (): Promise<Outcome> => (statement.multi ? writeMany : writeOne)(call, statement);
  // By here, any edit lock has been given up. The rekey lock would wait for it.
  return run().catch((error: unknown) => {
    if (error instanceof NeedsRekeyLock) return call.locked(run, 'rekey');
    throw error;
  });
}
