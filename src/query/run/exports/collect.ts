import type { Document } from 'mongodb';
import type { Cursor } from '../../../mongo/batch-cursor.js';
import { serialize } from '../../../mongo/bson.js';
import { rawArray } from '../../../mongo/raw-array.js';
import { splitDocuments } from '../../../mongo/raw.js';
import { combineCommand, STREAM_BATCH, type Command } from '../../plan/commands.js';
import { MOST_COLLECTED, MOST_HELD, overLimit } from '../../plan/exports/limits.js';
import type { CollectPlan } from '../../plan/read-plan.js';
import { EXPORTED } from '../../plan/self-reference.js';
import { batchesOf, type Batches, type ReadAttempt } from '../attempt.js';
import { NeedsFallback } from '../stale.js';
import { ClientCursor } from './cursor.js';

/** Fewer rows than this are not worth a fold. */
const LEAST_FOLDED = 2 ** 20;
/** What a command has room for beyond the limit, so that rows near it are not folded for each new one. */
const SLACK = 2 ** 19;
const RUN_BYTES = 8 * 2 ** 20;

function sizeOf({ length }: Buffer): number {
  return length + 8;
}

/** Rows that must fit in one command. `fold` is stages that make fewer of them, and may be repeated. */
export class CollectedRows {
  bytes = 0;
  #rows: Buffer[] = [];
  #foldedBytes = 0;

  constructor(
    private readonly attempt: ReadAttempt,
    private readonly tooLarge: () => Error,
    private readonly fold?: Document[],
    private readonly limit = MOST_COLLECTED,
  ) {}

  async add(rows: Buffer[]): Promise<void> {
    for (const row of rows) {
      if (this.bytes + sizeOf(row) > this.limit + SLACK) await this.#fold();
      if ((this.bytes += sizeOf(row)) > this.limit + SLACK) throw this.tooLarge();
      this.#rows.push(row);
    }
    if (this.bytes > LEAST_FOLDED + 2 * this.#foldedBytes) await this.#fold();
  }

  async addFrom(command: Command): Promise<this> {
    for await (const { documents } of batchesOf(this.attempt.open(command, true)))
      await this.add(documents as Buffer[]);
    return this;
  }

  async all(): Promise<Buffer[]> {
    await this.#fold();
    return this.#rows;
  }

  async #fold(): Promise<void> {
    if (this.fold && this.bytes > this.#foldedBytes) {
      this.#rows = await this.attempt.runOn<Buffer>(this.#rows, this.fold, true);
      this.bytes = this.#foldedBytes = this.#rows.reduce((sum, row) => sum + sizeOf(row), 0);
    }
    if (this.bytes > this.limit) throw this.tooLarge();
  }
}

/** Fetches what the exports give, and sends it all back for the rest of the pipeline. */
export async function* collect(attempt: ReadAttempt, plan: CollectPlan): Batches {
  const { commands, fold, combine, byName, joined, fallback } = plan;
  let room = MOST_COLLECTED - Math.max(0, serialize({ combine }, attempt.bson).length - SLACK / 2);

  async function rowsOf(all: Command[], what: string, folding?: Document[]): Promise<Buffer[]> {
    const tooLarge = (): Error =>
      fallback ? new NeedsFallback() : overLimit(what, MOST_COLLECTED);
    const rows = new CollectedRows(attempt, tooLarge, folding, room);
    for (const command of all) await rows.addFrom(command);
    const result = await rows.all();
    room -= rows.bytes;
    return result;
  }

  const foreign =
    joined && (await rowsOf(joined, 'the documents that a lookup in the series reads'));
  const rows = await rowsOf(commands, 'the input of a stage that needs all of it at once', fold);
  const command = combineCommand(attempt, rawArray(rows), combine);
  const variables = foreign && { [EXPORTED]: { $literal: rawArray(foreign) } };
  yield* batchesOf(attempt.open({ ...command, byName, variables }));
}

/** The commands' rows, as a few runs that are each in order. */
export async function sortedRuns(
  attempt: ReadAttempt,
  commands: Command[],
  sort: Document[],
): Promise<Cursor<Buffer>[]> {
  const runs: Buffer[] = [];
  let rows: Buffer[] = [];
  let [bytes, held] = [0, 0];
  async function endRun(): Promise<void> {
    // Joined, as an object for each row would take more memory than a small row does.
    if (rows.length > 0) runs.push(Buffer.concat(await attempt.runOn<Buffer>(rows, sort, true)));
    [rows, bytes] = [[], 0];
  }
  for (const command of commands) {
    for await (const { documents } of batchesOf(attempt.open(command, true))) {
      for (const row of documents as Buffer[]) {
        if ((held += row.length) > MOST_HELD)
          throw overLimit('a sort by anything but the time', MOST_HELD);
        if (bytes + sizeOf(row) > RUN_BYTES) await endRun();
        bytes += sizeOf(row);
        rows.push(row);
      }
    }
  }
  await endRun();
  return runs.map((run) => new ClientCursor(inBatches(run)));
}

function* inBatches(run: Buffer): Generator<Buffer[]> {
  while (run.length > 0) {
    const { documents, rest } = splitDocuments(run, STREAM_BATCH);
    yield documents;
    run = rest;
  }
}
