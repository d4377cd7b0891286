import { crc32 } from 'node:zlib';

/*
 * Split-block Bloom filters, as in Parquet: a value sets eight bits within one row of 32 bytes.
 * A field's filters are stored row by row, with the blocks side by side in each, so that one
 * short read tells which of all the blocks may have a value.
 */

const WORDS = 8;
const ROW_BYTES = 4 * WORDS;
/** 16 bits for each of 2,000 values, which lets about one block in 1,000 through in vain. */
const MOST_ROWS = 128;
/** Filters with fewer bits set than this are folded to half their size. */
const SPARSE = 0.2;
const SALTS = Int32Array.of(
  ...[0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d],
  ...[0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31],
);

export type Filter = Int32Array;

export function emptyFilter(): Filter {
  return new Int32Array(MOST_ROWS * WORDS);
}

/** MurmurHash3's last step, as ids in sequence have hashes that are much alike. */
function mixed(hash: number): number {
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

function bitOf(key: number, word: number): number {
  return 1 << (Math.imul(key, SALTS[word]!) >>> 27);
}

export function rowOf(hash: number, rows: number): number {
  return mixed(hash) & (rows - 1);
}

export function addTo(filter: Filter, hash: number): void {
  const key = mixed(hash);
  const at = rowOf(hash, MOST_ROWS) * WORDS;
  for (let word = 0; word < WORDS; word++) filter[at + word]! |= bitOf(key, word);
}

/** Folds the filters in place for as long as they are sparse, and gives the rows that are left. */
export function fold(filters: Filter[]): number {
  for (let rows = MOST_ROWS; ; rows /= 2) {
    const words = rows * WORDS;
    let bits = 0;
    for (const filter of filters)
      for (let at = 0; at < words; at++)
        for (let left = filter[at]!; left; left &= left - 1) bits++;
    if (rows === 1 || bits > SPARSE * 32 * words * filters.length) return rows;
    for (const filter of filters)
      for (let at = 0; at < words / 2; at++) filter[at]! |= filter[at + words / 2]!;
  }
}

/** With the CRC-32 that ends it. */
export function rowLength(blocks: number): number {
  return blocks * ROW_BYTES + 4;
}

export function writeRow(filters: Filter[], row: number): Buffer {
  const bytes = Buffer.alloc(rowLength(filters.length));
  let at = 0;
  for (const filter of filters)
    for (let word = 0; word < WORDS; word++)
      at = bytes.writeInt32LE(filter[row * WORDS + word]!, at);
  bytes.writeUInt32LE(crc32(bytes.subarray(0, at), row), at);
  return bytes;
}

export function isIntact(bytes: Buffer, row: number): boolean {
  return crc32(bytes.subarray(0, -4), row) === bytes.readUInt32LE(bytes.length - 4);
}

/** `row` is the one that `rowOf` gives for the hash. */
export function mayHave(row: Buffer, block: number, hash: number): boolean {
  const key = mixed(hash);
  for (let word = 0; word < WORDS; word++)
    if (!(row.readInt32LE(block * ROW_BYTES + 4 * word) & bitOf(key, word))) return false;
  return true;
}
