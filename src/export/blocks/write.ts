import { hash } from 'node:crypto';
import { promisify } from 'node:util';
import { crc32, gzip, gzipSync } from 'node:zlib';
import type { Range } from '../../model/period.js';
import { recordedFormat, type TimeCodec } from '../../model/time-codec.js';
import type { Index } from '../../mongo/indexes.js';
import { hasNumericStep, PathScanner, singleValue } from '../../mongo/scan.js';
import { hashValue } from '../../mongo/value-hash.js';
import { mapAhead } from '../ahead.js';
import { inBlocks, type Batches } from '../contents.js';
import { addTo, emptyFilter, fold, writeRow, type Filter } from './bloom.js';
import { INDEX_FORMAT, type Block, type BlockTable, type IndexSummary } from './format.js';

const compress = promisify(gzip);

/** `_id`, and the leading field of each index. The time field has its spans instead. */
function fieldsToFilter(indexes: Index[], time: TimeCodec): string[] {
  const leading = indexes
    .map(({ key }) => Object.keys(key)[0]!)
    .filter((path) => path !== time.path && path !== '_fts' && !path.endsWith('$**'));
  return [...new Set(['_id', ...leading])].filter((path) => !hasNumericStep(path));
}

function spanOfAll(blocks: Block[]): Range | undefined {
  if (!blocks.every(({ span }) => span)) return undefined;
  return blocks.reduce(
    (all, { span }) => ({
      start: Math.min(all.start, span!.start),
      end: Math.max(all.end, span!.end),
    }),
    blocks[0]?.span ?? { start: 0, end: 0 },
  );
}

/** Compresses documents into blocks, and makes their index on the way. */
export class BlockWriter {
  /** Set once the index has been read. */
  summary?: IndexSummary;
  readonly #blocks: Block[] = [];
  /** By field, a filter for each block. */
  readonly #filters = new Map<string, Filter[]>();
  readonly #scanner = new PathScanner();
  /** Of the block that is being scanned. NaN once it has had anything but a time. */
  #span = { start: 0, end: 0 };
  #hasTime = false;

  constructor(
    indexes: Index[],
    private readonly time: TimeCodec,
  ) {
    for (const path of fieldsToFilter(indexes, time)) {
      const filters: Filter[] = [];
      this.#filters.set(path, filters);
      this.#scanner.on(path, (bytes, element) => addTo(filters.at(-1)!, hashValue(bytes, element)));
    }
    this.#scanner.on(time.path, (bytes, element, inArray) => {
      const instant = time.instantOf(singleValue(bytes, element, inArray));
      const { start, end } =
        instant === undefined ? { start: NaN, end: NaN } : time.stepAt(instant);
      this.#span.start = Math.min(this.#span.start, start);
      this.#span.end = Math.max(this.#span.end, end);
      this.#hasTime = true;
    });
  }

  /** A gzip file may be many members in a row, so blocks are compressed side by side. */
  async *data(batches: Batches): AsyncGenerator<Buffer> {
    const members = mapAhead(inBlocks(batches), 4, async (documents) => {
      const member = compress(Buffer.concat(documents), { level: 5, chunkSize: 2 ** 18 });
      return { ...this.#scan(documents), member: await member };
    });
    let offset = 0;
    for await (const { member, ...about } of members) {
      this.#blocks.push({ offset, length: member.length, crc32: crc32(member), ...about });
      offset += member.length;
      yield member;
    }
    // No bytes at all are not a gzip file.
    if (offset === 0) yield gzipSync('');
  }

  /** To be read after the data. */
  *index(): Generator<Buffer> {
    const { path, bsonType, format, zone } = this.time;
    const time = { path, bsonType, format: recordedFormat(format), zone };
    const fields = [...this.#filters].map(([path, filters]) => ({ path, rows: fold(filters) }));
    const table: BlockTable = { time, fields, blocks: this.#blocks };
    const bytes = gzipSync(JSON.stringify(table));
    const times = { ...table.time, span: spanOfAll(this.#blocks) };
    const tableSha256 = hash('sha256', bytes);
    this.summary = { format: INDEX_FORMAT, tableLength: bytes.length, tableSha256, times };
    yield bytes;
    for (const { path, rows } of fields)
      for (let row = 0; row < rows; row++) yield writeRow(this.#filters.get(path)!, row);
  }

  #scan(documents: Buffer[]): Pick<Block, 'count' | 'span'> {
    for (const filters of this.#filters.values()) filters.push(emptyFilter());
    const span = (this.#span = { start: Infinity, end: -Infinity });
    for (const document of documents) {
      this.#hasTime = false;
      this.#scanner.scan(document);
      if (!this.#hasTime) span.start = NaN;
    }
    return { count: documents.length, ...(!Number.isNaN(span.start) && { span }) };
  }
}
