import { hash } from 'node:crypto';
import { promisify } from 'node:util';
import { crc32, gunzip, gunzipSync } from 'node:zlib';
import { splitDocuments } from '../../mongo/raw.js';
import { checkFormat } from '../../series/state.js';
import { mapAhead } from '../ahead.js';
import type { Batches } from '../contents.js';
import type { BlobStore } from '../stores/blob-store.js';
import { isIntact, mayHave, rowLength, rowOf } from './bloom.js';
import { INDEX_FORMAT, type Block, type BlockTable, type IndexSummary } from './format.js';

/** Neighbouring blocks are fetched together, up to this many bytes. */
const LARGEST_FETCH = 2 ** 20;
const FETCHES_AT_ONCE = 4;
/** With more rows to look at than this, all those between them come in one request. */
const FEW_ROWS = 8;

const decompress = promisify(gunzip);

interface Files {
  blobs: BlobStore;
  data: string;
  index: string;
}

async function fetchRange(
  blobs: BlobStore,
  key: string,
  start: number,
  end: number,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of blobs.get(key, { start, end })) chunks.push(chunk);
  const bytes = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
  if (bytes.length !== end - start) throw new Error(`${key} is cut short`);
  return bytes;
}

/** Runs of blocks that lie one after another, forwards or backwards. */
function neighbours(blocks: Block[]): Block[][] {
  const runs: Block[][] = [];
  let bytes = 0;
  for (const block of blocks) {
    const last = runs.at(-1)?.at(-1);
    const touches =
      last &&
      (last.offset + last.length === block.offset || block.offset + block.length === last.offset);
    // The first runs are short, as a query with a limit may need no more.
    const most = Math.min(LARGEST_FETCH, 2 ** (15 + runs.length));
    if (touches && (bytes += block.length) <= most) runs.at(-1)!.push(block);
    else [runs[runs.length], bytes] = [[block], block.length];
  }
  return runs;
}

/** An export's block index, and through it the blocks. Whatever is fetched is checked. */
export class BlockIndex {
  private constructor(
    private readonly files: Files,
    readonly table: BlockTable,
    readonly tableLength: number,
  ) {}

  static async open(files: Files, summary: IndexSummary): Promise<BlockIndex> {
    checkFormat('Its block index', summary.format, INDEX_FORMAT);
    const bytes = await fetchRange(files.blobs, files.index, 0, summary.tableLength);
    if (hash('sha256', bytes) !== summary.tableSha256) throw new Error(`${files.index} is damaged`);
    return new BlockIndex(
      files,
      JSON.parse(gunzipSync(bytes).toString()) as BlockTable,
      bytes.length,
    );
  }

  /**
   * Those of `blocks` that may have a value with one of the hashes at `path`, and the bytes fetched
   * to find out. For a field without filters, that is all of them.
   */
  async mayHave(
    path: string,
    hashes: number[],
    blocks: Block[],
  ): Promise<{ blocks: Block[]; bytes: number }> {
    const { fields, blocks: all } = this.table;
    const position = fields.findIndex((field) => field.path === path);
    if (position < 0 || blocks.length === 0) return { blocks, bytes: 0 };
    const length = rowLength(all.length);
    const first = fields
      .slice(0, position)
      .reduce((sum, { rows }) => sum + rows * length, this.tableLength);
    const byRow = new Map<number, number[]>();
    for (const hash of hashes) {
      const row = rowOf(hash, fields[position]!.rows);
      (byRow.get(row) ?? byRow.set(row, []).get(row)!).push(hash);
    }
    const rows = [...byRow.keys()].sort((a, b) => a - b);
    const requests = rows.length > FEW_ROWS ? [rows] : rows.map((row) => [row]);
    const asked = new Set(blocks);
    const found = new Set<Block>();
    let bytes = 0;
    await Promise.all(
      requests.map(async (some) => {
        const { blobs, index } = this.files;
        const [start, end] = [first + some[0]! * length, first + (some.at(-1)! + 1) * length];
        const fetched = await fetchRange(blobs, index, start, end);
        bytes += fetched.length;
        for (const row of some) {
          const bits = fetched.subarray((row - some[0]!) * length).subarray(0, length);
          if (!isIntact(bits, row)) throw new Error(`${index} is damaged`);
          for (const [at, block] of all.entries())
            if (asked.has(block) && byRow.get(row)!.some((hash) => mayHave(bits, at, hash)))
              found.add(block);
        }
      }),
    );
    return { blocks: blocks.filter((block) => found.has(block)), bytes };
  }

  /** A batch for each block, in the order given. */
  read(blocks: Block[]): Batches {
    const { blobs, data } = this.files;
    async function* members(): AsyncGenerator<[Block, Buffer]> {
      const runs = mapAhead(neighbours(blocks), FETCHES_AT_ONCE, async (run) => {
        const start = Math.min(run[0]!.offset, run.at(-1)!.offset);
        const end = run.reduce((sum, { length }) => sum + length, start);
        const bytes = await fetchRange(blobs, data, start, end);
        return run.map((block): [Block, Buffer] => [
          block,
          bytes.subarray(block.offset - start).subarray(0, block.length),
        ]);
      });
      for await (const run of runs) yield* run;
    }
    return mapAhead(members(), 3, async ([block, member]: [Block, Buffer]) => {
      if (crc32(member) !== block.crc32)
        throw new Error(`${data} is damaged at byte ${block.offset}`);
      // A member ends with its size, so its contents can be had in one piece.
      const chunkSize = member.readUInt32LE(member.length - 4) + 64;
      return splitDocuments(await decompress(member, { chunkSize })).documents;
    });
  }
}
