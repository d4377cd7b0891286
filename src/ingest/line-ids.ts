import { hash } from 'node:crypto';

const COUNTERS = 2 ** 22;

/**
 * Gives each line of a file an `_id` that is the same whenever the file is imported: its time,
 * and a hash of the file's first line, the line itself and the number of such lines before it.
 * Files that share a first line each have a number, which is XORed into the last four bytes.
 * Stored data depends on this recipe: change it, and every file would import a second time.
 */
export class LineIds {
  /** Counts repeats by hash, in fixed memory. A collision only leaves a gap in a line's count. */
  readonly #seen = new Uint32Array(COUNTERS);
  #file?: string;

  constructor(private readonly fileNumber = 0) {}

  /** Goes on from here by itself. */
  fork(): LineIds {
    const fork = new LineIds(this.fileNumber);
    fork.#file = this.#file;
    if (this.#file) fork.#seen.set(this.#seen);
    return fork;
  }

  /** Writes the line's 12 bytes at `offset`. */
  write(identity: string, instant: number, target: Buffer, offset: number): void {
    this.#file ??= hash('sha1', identity, 'base64');
    // As a string, the digest costs a third of what it does as a Buffer.
    let digest = hash('sha1', this.#file + identity, 'binary');
    const counter =
      (digest.charCodeAt(17) << 16) | (digest.charCodeAt(18) << 8) | digest.charCodeAt(19);
    const earlier = this.#seen[counter % COUNTERS]!++;
    if (earlier > 0) digest = hash('sha1', `${btoa(digest)}${earlier}`, 'binary');
    target.writeUInt32BE(Math.min(Math.max(0, Math.floor(instant / 1000)), 2 ** 32 - 1), offset);
    for (let byte = 4; byte < 12; byte++) target[offset + byte] = digest.charCodeAt(byte);
    if (this.fileNumber > 0)
      target.writeInt32BE(target.readInt32BE(offset + 8) ^ this.fileNumber, offset + 8);
  }
}
