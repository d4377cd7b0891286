import { stat } from 'node:fs/promises';
import { Spool } from './spool.js';

export interface Source {
  name: string;
  size?: number;
  open(): AsyncIterable<Buffer>;
}

/** A source that can be read from its start several times. */
export interface Replay {
  read(): AsyncIterable<Buffer>;
  readLastTime(): AsyncIterable<Buffer>;
  close(): Promise<void>;
}

const MOST_IN_MEMORY = 16 * 2 ** 20;

function refusal(folder: string, why: string): string {
  return `The input begins like a file that was imported before, and cannot be kept in ${folder} to compare them (${why}). Set TMPDIR, or import it from a file.`;
}

export async function replayOf(source: Source): Promise<Replay> {
  const isFile = source.size !== undefined && (await stat(source.name)).isFile();
  if (!isFile) return new Spool(source.open()[Symbol.asyncIterator](), MOST_IN_MEMORY, refusal);
  const read = (): AsyncIterable<Buffer> => source.open();
  return { read, readLastTime: read, close: async () => {} };
}
