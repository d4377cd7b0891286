import type { Db, Document } from 'mongodb';
import { mapAhead } from '../../export/ahead.js';
import { inBlocks, type Batches } from '../../export/contents.js';
import { BatchCursor } from '../../mongo/batch-cursor.js';
import { PLAIN_BSON } from '../../mongo/database.js';
import { rawArray } from '../../mongo/raw-array.js';
import { rawId, type RawValue } from '../../mongo/raw.js';
import { aggregateOn } from '../../query/plan/commands.js';
import type { AnySeries } from '../../series/series.js';
import { withoutValues } from './errors.js';

/** A document without an `_id` has the key of every other such document. */
const keyOf = (document: Buffer): string => (rawId(document) as RawValue | undefined)?.key ?? '';

/** Has the server say which raw documents match a filter. It writes nothing. */
export class Matcher {
  readonly #db: Db;
  readonly #isOnPrimary: boolean;

  constructor(
    { db, server }: AnySeries,
    private readonly filter: Document,
    private readonly collation: Document,
  ) {
    this.#db = db;
    this.#isOnPrimary = server.topology !== 'sharded';
  }

  /** The documents must fit in one command. */
  async matches(documents: Buffer[]): Promise<Buffer[]> {
    const found = await this.#matchingIds(documents);
    if (found.length === 0) return [];
    if (found.length === documents.length) return documents;
    const keys = new Set(found.map(keyOf));
    const named = documents.filter((document) => keys.has(keyOf(document)));
    if (named.length === found.length) return named;
    // Shards may have the same _id in a document that matches and in one that does not.
    const half = documents.length >> 1;
    return [
      ...(await this.matches(documents.slice(0, half))),
      ...(await this.matches(documents.slice(half))),
    ];
  }

  #matchingIds(documents: Buffer[]): Promise<Buffer[]> {
    const command = aggregateOn(rawArray(documents), [
      { $match: this.filter },
      { $project: { _id: 1 } },
    ]);
    return new BatchCursor<Buffer>(
      this.#db,
      { ...command, collation: this.collation },
      { ...PLAIN_BSON, isOnPrimary: this.#isOnPrimary, raw: true },
    )
      .toArray()
      .catch(withoutValues);
  }

  /** Each block with its matches. The server works on one while the next is being read. */
  inEach(batches: Batches): AsyncIterable<{ documents: Buffer[]; matches: Buffer[] }> {
    return mapAhead(inBlocks(batches), 2, async (documents) => ({
      documents,
      matches: await this.matches(documents),
    }));
  }
}
