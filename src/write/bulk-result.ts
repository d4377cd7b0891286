import type { Document } from 'mongodb';
import { stringify } from '../mongo/bson.js';

/* The driver exports no class for the result of a bulk write, or for its errors. These stand in. */

export class WriteError {
  constructor(public err: Document) {}

  get code(): number {
    return this.err.code as number;
  }

  get index(): number {
    return this.err.index as number;
  }

  get errmsg(): string | undefined {
    return this.err.errmsg as string | undefined;
  }

  get errInfo(): Document | undefined {
    return this.err.errInfo as Document | undefined;
  }

  getOperation(): Document {
    return this.err.op as Document;
  }

  toJSON(): Document {
    return { code: this.code, index: this.index, errmsg: this.errmsg, op: this.getOperation() };
  }

  toString(): string {
    return `WriteError(${JSON.stringify(this)})`;
  }
}

interface IdAt {
  index: number;
  _id: unknown;
}

/** What a bulk write has done so far. */
export class Tally {
  ok = 1;
  writeErrors: WriteError[] = [];
  writeConcernErrors: Document[] = [];
  insertedIds: IdAt[] = [];
  nInserted = 0;
  nUpserted = 0;
  nMatched = 0;
  nModified = 0;
  nRemoved = 0;
  upserted: IdAt[] = [];
}

function byIndex(ids: IdAt[]): Record<number, unknown> {
  const result: Record<number, unknown> = {};
  for (const { index, _id } of ids) result[index] = _id;
  return result;
}

export class BulkWriteResult {
  readonly #tally: Tally;
  readonly insertedCount: number;
  readonly matchedCount: number;
  readonly modifiedCount: number;
  readonly deletedCount: number;
  readonly upsertedCount: number;
  readonly upsertedIds: Record<number, unknown>;
  readonly insertedIds: Record<number, unknown>;

  constructor(tally: Tally) {
    this.#tally = tally;
    this.insertedCount = tally.nInserted;
    this.matchedCount = tally.nMatched;
    this.modifiedCount = tally.nModified;
    this.deletedCount = tally.nRemoved;
    this.upsertedCount = tally.nUpserted;
    this.upsertedIds = byIndex(tally.upserted);
    this.insertedIds = byIndex(tally.insertedIds);
  }

  get ok(): number {
    return this.#tally.ok;
  }

  isOk(): boolean {
    return this.ok === 1;
  }

  getRawResponse(): Document {
    return this.#tally;
  }

  getUpsertedIdAt(position: number): Document | undefined {
    return this.#tally.upserted[position];
  }

  hasWriteErrors(): boolean {
    return this.getWriteErrorCount() > 0;
  }

  getWriteErrorCount(): number {
    return this.#tally.writeErrors.length;
  }

  getWriteErrorAt(position: number): WriteError | undefined {
    return this.#tally.writeErrors[position];
  }

  getWriteErrors(): WriteError[] {
    return this.#tally.writeErrors;
  }

  getWriteConcernError(): Document | undefined {
    return this.#tally.writeConcernErrors[0];
  }

  toString(): string {
    return `BulkWriteResult(${stringify(this.#tally)})`;
  }
}
