import { ObjectId } from 'mongodb';
import { hash } from 'node:crypto';

const COUNTERS = 2 ** 22;

/**
 * Gives each line of a file an `_id` that is the same whenever the file is imported: its time,
 * and a hash of the file's first line, the line itself and the number of such lines before it.
 * Stored data depends on this recipe: change it, and every file would import a second time.
 */
export class LineIds {
  /** Lines that share a counter only skip each other's numbers, so memory need not grow. */
  readonly #seen = new Uint32Array(COUNTERS);
  #file?: string;

  next(identity: string, instant: number): ObjectId {
    this.#file ??= hash('sha1', identity, 'base64');
    let digest = hash('sha1', this.#file + identity, 'buffer');
    const earlier = this.#seen[digest.readUInt32BE(16) % COUNTERS]!++;
    if (earlier > 0) digest = hash('sha1', `${digest.toString('base64')}${earlier}`, 'buffer');
    digest.writeUInt32BE(Math.min(Math.max(0, Math.floor(instant / 1000)), 2 ** 32 - 1));
    return new ObjectId(digest.subarray(0, 12));
  }
}
