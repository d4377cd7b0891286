import type { Document, MongoServerError, MongoWriteConcernError } from 'mongodb';
import { RotateError } from '../errors.js';
import { driverOf } from '../mongo/driver.js';
import { hasCode, isOutage } from '../mongo/errors.js';
import { defined } from '../query/plan/options.js';
import { BulkWriteResult, Tally, WriteError } from './bulk-result.js';
import type { WriteCall } from './call.js';
import { insertAll } from './insert.js';
import { NewDocument } from './new-document.js';
import type { Statement } from './options.js';
import { runStatement, toStatement, type Method } from './statement.js';

type Operation = { index: number } & ({ insert: NewDocument } | { statement: Statement });

const METHODS: Method[] = ['replaceOne', 'updateOne', 'updateMany', 'deleteOne', 'deleteMany'];

function toOperation(call: WriteCall, given: Document, index: number): Operation {
  const { MongoInvalidArgumentError } = driverOf(call.db);
  if (typeof given !== 'object' || given === null)
    throw new MongoInvalidArgumentError('Operation must be an object with an operation key');
  if ('insertOne' in given)
    return {
      index,
      insert: new NewDocument(call, given.insertOne?.document ?? given.insertOne, true),
    };
  const method = METHODS.find((name) => name in given);
  if (method) return { index, statement: toStatement(call, method, given[method]) };
  throw new MongoInvalidArgumentError(`bulkWrite only supports insertOne, ${METHODS.join(', ')}`);
}

/** As in the driver, an unordered bulk write does its inserts, then its updates, then its deletes. */
function phaseOf(operation: Operation): number {
  return 'insert' in operation ? 0 : operation.statement.u ? 1 : 2;
}

/** Whether it is about one operation, as opposed to the connection or the whole call. */
function isWriteError(error: unknown): error is MongoServerError {
  const { name, errorLabels } = error as MongoServerError;
  const isGeneral = isOutage(error) || hasCode(error, 'MaxTimeMSExpired', 'Unauthorized');
  return name === 'MongoServerError' && errorLabels.length === 0 && !isGeneral;
}

async function runAll(
  call: WriteCall,
  operations: Operation[],
  ordered: boolean,
  tally: Tally,
): Promise<void> {
  function fail(index: number, { code, errmsg, errInfo }: Document, op: Document): void {
    tally.writeErrors.push(new WriteError({ index, code, errmsg, errInfo, op }));
  }
  for (let position = 0; position < operations.length;) {
    if (tally.writeErrors.length > 0 && (ordered || call.transaction)) return;
    const inserts = new Map<NewDocument, number>();
    for (let next; (next = operations[position]) && 'insert' in next; position++)
      inserts.set(next.insert, next.index);
    if (inserts.size > 0) {
      await insertAll(call, [...inserts.keys()], ordered, (one, error) => {
        if (error) return fail(inserts.get(one)!, error, one.document);
        tally.nInserted = tally.insertedIds.push({ index: inserts.get(one)!, _id: one.id });
      });
      continue;
    }
    const { index, statement } = operations[position++] as Operation & { statement: Statement };
    try {
      const { n, modified, upserted, writeConcernError } = await runStatement(call, statement);
      if (upserted) tally.nUpserted = tally.upserted.push({ index, _id: upserted._id });
      else tally[statement.u ? 'nMatched' : 'nRemoved'] += n;
      tally.nModified += modified;
      if (writeConcernError) throw writeConcernError;
    } catch (error) {
      if (!isWriteError(error)) throw error;
      fail(index, error, defined(statement));
    }
  }
}

/** Throws at once, with nothing written, if any of the operations is malformed. */
export function bulkWrite(
  call: WriteCall,
  given: readonly Document[],
): () => Promise<BulkWriteResult> {
  const { MongoInvalidArgumentError, MongoBulkWriteError } = driverOf(call.db);
  if (!Array.isArray(given))
    throw new MongoInvalidArgumentError('Argument "operations" must be an array of documents');
  if (given.length === 0)
    throw new MongoInvalidArgumentError('Invalid BulkOperation, Batch cannot be empty');
  const ordered = call.options.ordered !== false;
  const operations = Array.from(given, (operation: Document, index) =>
    toOperation(call, operation, index),
  );
  if (!ordered) operations.sort((a, b) => phaseOf(a) - phaseOf(b));

  return async () => {
    const tally = new Tally();
    const bulkError = (cause: Document): Error =>
      new MongoBulkWriteError(cause as Error, new BulkWriteResult(tally) as never);
    try {
      await runAll(call, operations, ordered, tally);
    } catch (error) {
      if (error instanceof RotateError)
        throw Object.assign(error, { result: new BulkWriteResult(tally) });
      const { name, result } = error as MongoWriteConcernError;
      if (name !== 'MongoWriteConcernError') throw bulkError(error as Error);
      tally.writeConcernErrors.push(result.writeConcernError);
      throw bulkError({
        message: result.writeConcernError.errmsg,
        code: result.writeConcernError.code,
      });
    }
    const { writeErrors } = tally;
    const [first] = writeErrors;
    if (!call.isAcknowledged) tally.nInserted = 0;
    if (!first || !call.isAcknowledged) return new BulkWriteResult(tally);
    throw bulkError({ message: first.errmsg, code: first.code, writeErrors });
  };
}
