export const LONGEST_ITEM = 16 * 2 ** 20;
export const TOO_LONG = 'it is longer than 16 MB';
export const NOT_UTF8 = 'it is not UTF-8: convert the file, with iconv for instance';

export interface Place {
  line: number;
  /** Counts a JSON file's documents, where the line alone may not tell them apart. */
  document?: number;
}

/** The text of one document: a line, or one object of a JSON file. */
export interface TextItem extends Place {
  text: string;
  /** The trimmed line, if the item has one to itself. Release 0.1.0 read nothing else. */
  wholeLine?: string;
}

export type Item = TextItem | (Place & { unreadable: string });

/** Cuts a file into items, a chunk at a time. An overlong item is reported without being buffered. */
export interface Splitter {
  /** The line that it has reached. */
  readonly line: number;
  push(chunk: Buffer): Item[];
  end(): Item[];
}

/** The bytes of an item that spans chunks. Past the limit, they are only counted. */
export class Pieces {
  length = 0;
  #pieces: Buffer[] = [];

  add(bytes: Buffer): void {
    this.length += bytes.length;
    if (this.length > LONGEST_ITEM) this.#pieces = [];
    else if (bytes.length > 0) this.#pieces.push(bytes);
  }

  /** Undefined if they are too long. */
  take(): Buffer | undefined {
    const [pieces, length] = [this.#pieces, this.length];
    [this.#pieces, this.length] = [[], 0];
    if (length > LONGEST_ITEM) return undefined;
    return pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
  }
}
