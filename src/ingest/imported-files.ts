import type { Collection } from 'mongodb';
import { hasCode } from '../mongo/errors.js';
import { rawId } from '../mongo/raw.js';
import type { AnySeries } from '../series/series.js';
import { checkFormat } from '../series/state.js';
import type { Entry } from './entries.js';

const IMPORTS = 'mongo_rotate.imports';
const FORMAT = 1;
const SAMPLE_SIZE = 64;

/**
 * Line ids tell files apart by their first line. Different files with the same first line, such as
 * two servers' logs that begin with a health check, are told apart by the number in this record.
 */
export interface ImportedFile {
  _id: { series: string; firstLine: string; number: number };
  format: number;
  /** Checksums of some of its stored lines. A file that has them all is this one, or has grown from it. */
  sample: number[];
  /** Lines were stored before this record was, so all files with this first line keep number 0. */
  unrecorded?: boolean;
}

/** The last lines of a file, and those with the least checksums, which are spread evenly through it. */
export class LineSample {
  #last: number[] = [];
  #least: number[] = [];

  add(entries: Entry[]): this {
    const checksums = entries.filter(({ hasOwnId }) => !hasOwnId).map(({ checksum }) => checksum);
    const bound = this.#least[SAMPLE_SIZE - 1] ?? Infinity;
    const least = new Set([...this.#least, ...checksums.filter((checksum) => checksum < bound)]);
    this.#least = [...least].sort((a, b) => a - b).slice(0, SAMPLE_SIZE);
    this.#last = [...this.#last, ...checksums.slice(-SAMPLE_SIZE)].slice(-SAMPLE_SIZE);
    return this;
  }

  get checksums(): number[] {
    return [...new Set([...this.#least, ...this.#last])];
  }
}

/** The file that is about to be imported. Each method reads it from its start. */
export interface Candidate {
  /** Its first entries, with the ids of file number 0. */
  head: Entry[];
  checksums(): AsyncIterable<number[]>;
  isAllStored(number: number): Promise<boolean>;
}

export interface Recognized {
  number: number;
  /** Records the file once it has been imported. */
  save(sample: LineSample, hadStoredLines: boolean): Promise<void>;
}

/** The first recorded file whose whole sample the candidate has. */
async function grownFrom(
  files: ImportedFile[],
  candidate: Candidate,
): Promise<ImportedFile | undefined> {
  if (files.length === 0) return undefined;
  const unseen = new Set(files.flatMap(({ sample }) => sample));
  const isSeen = ({ sample }: ImportedFile): boolean => !sample.some((sum) => unseen.has(sum));
  for await (const checksums of candidate.checksums()) {
    for (const checksum of checksums) unseen.delete(checksum);
    if (isSeen(files[0]!) && files[0]!.sample.length > 0) break;
  }
  // A file of which nothing was stored leaves its number free.
  const seen = files.filter(isSeen);
  return seen.find(({ sample }) => sample.length > 0) ?? seen[0];
}

/** Finds the number of a file that has been imported before, or takes the next one. */
export async function recognize(
  { db, name, signal }: AnySeries,
  candidate: Candidate,
  dryRun = false,
): Promise<Recognized> {
  const records: Collection<ImportedFile> = db.collection(IMPORTS);
  const firstLine = Buffer.from(rawId(candidate.head[0]!.bytes).bytes).toString('hex');
  const idOf = (number: number): ImportedFile['_id'] => ({ series: name, firstLine, number });
  const unchanged = (number: number): Recognized => ({ number, save: async () => {} });
  const saving = (number: number, isFirst: boolean): Recognized => ({
    number,
    async save({ checksums: sample }, hadStoredLines) {
      const unrecorded = isFirst && hadStoredLines;
      const $set = unrecorded ? { unrecorded } : { sample };
      if (!dryRun) await records.updateOne({ _id: idOf(number) }, { $set });
    },
  });

  for (;;) {
    const files = await records
      .find({ _id: { $gte: idOf(0), $lt: idOf(Infinity) } }, { sort: { _id: 1 } })
      .toArray();
    for (const { format } of files) checkFormat('The record of an imported file', format, FORMAT);
    if (files[0]?.unrecorded) return unchanged(0);
    const earlier = await grownFrom(files, candidate);
    if (earlier) return saving(earlier._id.number, false);
    // It may be an older, shorter copy of a recorded file.
    for (const { _id } of files)
      if (await candidate.isAllStored(_id.number)) return unchanged(_id.number);

    // A comparison that was stopped proves nothing, and nothing will be imported.
    if (signal?.aborted) return unchanged(0);

    const number = (files.at(-1)?._id.number ?? -1) + 1;
    const sample = new LineSample().add(candidate.head).checksums;
    try {
      if (!dryRun) await records.insertOne({ _id: idOf(number), format: FORMAT, sample });
      return saving(number, number === 0);
    } catch (error) {
      // Another import has just taken the number, perhaps for this very file.
      if (!hasCode(error, 'DuplicateKey')) throw error;
    }
  }
}
