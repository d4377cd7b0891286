import type { Document, MongoServerError, MongoWriteConcernError } from 'mongodb';
import { RotateError } from '../errors.js';
import { driverOf } from '../mongo/driver.js';
import { hasCode, isOutage } from '../mongo/errors.js';
import { defined } from '../query/plan/options.js';
import { BulkWriteResult, Tally, WriteError } from './bulk-result.js';
import { runOfIds, writeByIds, type Numbered } from './by-ids.js';
import type { Reply, WriteCall } from './call.js';
import { insertAll } from './insert.js';
import { NewDocument } from './new-document.js';
import { runStatement, toStatement, type Method } from './statement.js';

type Operation = { index: number; insert: NewDocument } | Numbered;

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

/** Statements by `_id` are sent by collection, and the driver reports them in their turn. */
function sortByTurn(list: { index: number }[], operations: Operation[]): void {
  if (list.length < 2) return;
  const turns = new Map(operations.map(({ index }, turn) => [index, turn]));
  list.sort((a, b) => turns.get(a.index)! - turns.get(b.index)!);
}

/** One bulk write, and what it has done so far. */
class BulkWrite {
  readonly tally = new Tally();

  constructor(
    private readonly call: WriteCall,
    private readonly ordered: boolean,
  ) {}

  async run(operations: Operation[]): Promise<void> {
    const { call, ordered } = this;
    for (let position = 0; position < operations.length && this.#goesOn;) {
      const inserts = new Map<NewDocument, number>();
      for (let next; (next = operations[position]) && 'insert' in next; position++)
        inserts.set(next.insert, next.index);
      if (inserts.size > 0) {
        await this.#insert(inserts);
        continue;
      }
      const run = call.transaction ? [] : runOfIds(operations, position);
      const left =
        run.length > 0
          ? await writeByIds(call, run, ordered, (sent, reply) => this.#settle(sent, reply))
          : [operations[position] as Numbered];
      position += run.length || 1;
      for (const one of left) if (this.#goesOn) await this.#writeAlone(one);
    }
  }

  get #goesOn(): boolean {
    return this.tally.writeErrors.length === 0 || !(this.ordered || this.call.transaction);
  }

  #insert(inserts: Map<NewDocument, number>): Promise<void> {
    const { call, ordered, tally } = this;
    return insertAll(call, [...inserts.keys()], ordered, (one, error) => {
      if (error) return this.#fail(inserts.get(one)!, error, one.document);
      tally.nInserted = tally.insertedIds.push({ index: inserts.get(one)!, _id: one.id });
    });
  }

  async #writeAlone(one: Numbered): Promise<void> {
    try {
      const { n, modified, upserted, writeConcernError } = await runStatement(
        this.call,
        one.statement,
      );
      const reply = { n, nModified: modified, upserted: upserted && [{ ...upserted, index: 0 }] };
      this.#settle([one], { reply, writeConcernError });
    } catch (error) {
      if (!isWriteError(error)) throw error;
      this.#fail(one.index, error, defined(one.statement));
    }
  }

  #settle(sent: Numbered[], { reply, writeConcernError }: Reply): boolean {
    const { tally } = this;
    const { n, nModified = 0, upserted = [], writeErrors = [] } = reply;
    for (const { index, _id } of upserted as Document[])
      tally.nUpserted = tally.upserted.push({ index: sent[Number(index)]!.index, _id });
    tally[sent[0]!.statement.u ? 'nMatched' : 'nRemoved'] += Number(n) - upserted.length;
    tally.nModified += Number(nModified);
    for (const error of writeErrors as Document[]) {
      const { index, statement } = sent[Number(error.index)]!;
      this.#fail(index, error, defined(statement));
    }
    if (writeConcernError) throw writeConcernError;
    return this.#goesOn;
  }

  #fail(index: number, { code, errmsg, errInfo }: Document, op: Document): void {
    this.tally.writeErrors.push(new WriteError({ index, code, errmsg, errInfo, op }));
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
    const write = new BulkWrite(call, ordered);
    const { tally } = write;
    const bulkError = (cause: Document): Error =>
      new MongoBulkWriteError(cause as Error, new BulkWriteResult(tally) as never);
    try {
      await write.run(operations);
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
    for (const list of [writeErrors, tally.upserted]) sortByTurn(list, operations);
    const [first] = writeErrors;
    if (!call.isAcknowledged) tally.nInserted = 0;
    if (!first || !call.isAcknowledged) return new BulkWriteResult(tally);
    throw bulkError({ message: first.errmsg, code: first.code, writeErrors });
  };
}
