import type { Document } from 'mongodb';
import { mapAhead } from '../../../export/ahead.js';
import { isSameTime, type Block } from '../../../export/blocks/format.js';
import type { BlockIndex } from '../../../export/blocks/read.js';
import { inBlocks, type Batches } from '../../../export/contents.js';
import type { Rank } from '../../../model/time-codec.js';
import { commandSized } from '../../../mongo/bulk.js';
import { isSameUuid } from '../../../mongo/database.js';
import { STREAM_BATCH, type Command, type ExportRead } from '../../plan/commands.js';
import { MOST_HELD, overLimit } from '../../plan/exports/limits.js';
import type { PlanContext } from '../../plan/layout.js';
import { hasOperator } from '../../plan/pipeline.js';
import { StaleLayout } from '../stale.js';
import { inTimeOrder, type Rows } from './in-time-order.js';
import { exportOf, type OpenExport } from './open-export.js';
import { candidatesFor, selectBlocks, type Question } from './select.js';

/** How many blocks of one export are with the server at once. */
const BLOCKS_AT_ONCE = 3;
/** For the rows that wait for their turn in time order. The exports that are open together share it. */
const SORT_BYTES = 32 * 2 ** 20;
/** An export without an index has gzip members of up to 16 MB, each checked only at its end. */
const UNCHECKED_BYTES = 18 * 2 ** 20;

/** What reading an export needs of an attempt. */
export interface ExportReader extends PlanContext {
  /** Has the server run stages on documents that the client holds. With `fields`, only those are sent. */
  runOn<T>(documents: Buffer[], stages: Document[], raw: boolean, fields?: string[]): Promise<T[]>;
  /** Runs stages on a collection in another database. */
  runIn(database: string, collection: string, stages: Document[]): Batches;
  /** Throws once the attempt is over. */
  assertOpen(): void;
}

export function questionOf({ layout, options, bson }: PlanContext, filter: Document): Question {
  return {
    filter,
    time: layout.shape.time,
    collation: options.collation ?? layout.collation,
    bson,
  };
}

/** Holds documents back until their checksum has passed, as a query with a limit may stop early. */
async function* onceChecked(batches: Batches): Batches {
  const held: Buffer[][] = [];
  const sizeOf = (documents: Buffer[]): number =>
    documents.reduce((sum, { length }) => sum + length, 0);
  let bytes = 0;
  for await (const documents of inBlocks(batches)) {
    held.push(documents);
    for (
      bytes += sizeOf(documents);
      bytes - sizeOf(held[0]!) > UNCHECKED_BYTES;
      yield held.shift()!
    )
      bytes -= sizeOf(held[0]!);
  }
  yield* held;
}

async function* backwards(batches: Batches): Batches {
  const all: Buffer[][] = [];
  let bytes = 0;
  for await (const rows of batches) {
    for (const { length } of rows) bytes += length;
    if (bytes > MOST_HELD) throw overLimit('a sort by $natural: -1 without an index', MOST_HELD);
    all.push(rows.map((row) => Buffer.from(row)).reverse());
  }
  yield* all.reverse();
}

/** Runs one command on an export: fetches the blocks that may match, and has the server do the rest. */
export class ExportScan {
  readonly #export: OpenExport;
  readonly #read: ExportRead;
  readonly #question: Question;

  constructor(
    private readonly reader: ExportReader,
    { members, exported }: Command,
  ) {
    this.#export = exportOf(members[0]!);
    this.#read = exported!;
    this.#question = questionOf(reader, exported!.filter);
  }

  async *results<T>(raw: boolean): AsyncGenerator<T[]> {
    const { stages, finish = [], order, isReversed, fields } = this.#read;
    const exported = this.#export;
    const index = await exported.index();
    const isCopy = await exported.isCopy();
    const blocks =
      index && (await exported.checked(() => selectBlocks(index, this.#question))).blocks;
    if (!isCopy && !order && (blocks || !isReversed)) {
      const batches = this.#candidates(index, isReversed ? blocks!.toReversed() : blocks);
      yield* this.#through<T>(batches, [...stages, ...finish], raw, fields);
      return;
    }
    const rows = isCopy
      ? this.#fromCopy()
      : order
        ? this.#inTimeOrder(index, blocks)
        : backwards(this.#through(this.#candidates(), stages, true));
    yield* this.#through<T>(this.#sendable(rows), finish, raw);
  }

  /** A batch for each block, without the documents that are certain not to match. */
  async *#candidates(index?: BlockIndex, blocks?: Block[]): Batches {
    const exported = this.#export;
    const batches =
      index?.read(blocks!) ?? onceChecked(exported.place.read(await exported.manifest()));
    const candidates = candidatesFor(this.#question);
    for await (const documents of exported.checkedStream(batches)) {
      this.reader.assertOpen();
      const kept = candidates(documents);
      yield index && this.#read.isReversed ? kept.reverse() : kept;
    }
  }

  /** Small batches, as decoded documents that wait for long make the heap grow. */
  async *#sendable(batches: Batches): Batches {
    for await (const rows of batches)
      yield* commandSized(rows, ({ length }) => length, STREAM_BATCH / 2);
  }

  /** A batch for each batch. */
  #through<T = Buffer>(
    batches: Batches,
    stages: Document[],
    raw: boolean,
    fields?: string[],
  ): AsyncIterable<T[]> {
    if (raw && stages.length === 0) return batches as AsyncIterable<T[]>;
    // Stages that read other collections may have to go in the caller's session, one at a time.
    const joins = hasOperator(stages, '$lookup', '$graphLookup');
    return mapAhead(batches, joins ? 1 : BLOCKS_AT_ONCE, async (documents) =>
      documents.length > 0 ? this.reader.runOn<T>(documents, stages, raw, fields) : [],
    );
  }

  #inTimeOrder(index?: BlockIndex, selected?: Block[]): Batches {
    const { layout } = this.reader;
    const order = this.#read.order!;
    const hasSpans = index && isSameTime(index.table.time, order.time);
    const firstOf = (block?: Block): Rank | undefined =>
      hasSpans && block?.span ? order.firstIn(block.span) : undefined;
    const sorted = selected
      ?.map((block) => ({ block, first: firstOf(block) }))
      .sort((a, b) => +order.isBefore(b.first, a.first) - +order.isBefore(a.first, b.first));
    const read = (blocks?: Block[]): Batches =>
      this.#through(this.#candidates(index, blocks), this.#read.stages, true);

    async function* pass(from?: Rank): AsyncGenerator<Rows> {
      const left = sorted?.filter(
        ({ block, first }) =>
          from === undefined ||
          first === undefined ||
          !order.isBefore(order.lastIn(block.span!), from),
      );
      let position = 0;
      for await (const rows of read(left?.map(({ block }) => block)))
        yield { rows, next: left?.[++position]?.first };
    }
    const open = layout.exports!.filter(({ spans }) => spans?.length !== 1).length;
    return inTimeOrder(pass, order, Math.max(2 ** 21, SORT_BYTES / Math.max(open, 1)));
  }

  /** A copy in an export database is a collection, with indexes, so the server reads it there. */
  async *#fromCopy(): Batches {
    const { stages, order, isReversed } = this.#read;
    const exported = this.#export;
    const { database, name, uuid } = await exported.locateCopy();
    const sort = order ? [{ $sort: { [order.time.path]: order.direction } }] : [];
    const batches = this.reader.runIn(database, name, [...stages, ...sort]);
    let failure: unknown;
    try {
      yield* isReversed ? backwards(batches) : batches;
    } catch (error) {
      failure = error;
    }
    // A collection that has gone reads as an empty one.
    if (!isSameUuid((await exported.locateCopy()).uuid, uuid)) throw new StaleLayout();
    if (failure) throw failure as Error;
  }
}
