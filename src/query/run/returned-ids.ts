import type { Document } from 'mongodb';
import { isObjectId } from '../../model/time-codec.js';
import { stringify } from '../../mongo/bson.js';
import type { KeyedProjection } from '../plan/projection.js';

type Keys = Pick<KeyedProjection, 'idOf' | 'timeOf'>;

/** About a million documents with ObjectIds. */
const MOST_BYTES = 32 * 2 ** 20;

function textOf(value: unknown): string {
  if (isObjectId(value)) return value.toHexString();
  if (value instanceof Date) return value.getTime().toString(36);
  return stringify([value ?? null], { relaxed: false });
}

/** `_id` is unique only within one collection, so the time goes with it. */
export function identityOf(document: Document, keys: Keys): string {
  return `${textOf(keys.idOf(document))} ${textOf(keys.timeOf(document))}`;
}

/** The documents that a cursor has returned, so that it can skip them after a change. */
export class ReturnedIds {
  /** Lines of text, off the heap, which takes far less memory than a set. */
  #batches: Buffer[] = [];
  #bytes = 0;

  get isComplete(): boolean {
    return this.#bytes <= MOST_BYTES;
  }

  add(documents: Document[], keys: Keys): this {
    if (this.isComplete && documents.length > 0)
      this.#append(Buffer.from(documents.map((document) => identityOf(document, keys)).join('\n')));
    return this;
  }

  addAll(other: ReturnedIds): void {
    if (!other.isComplete) this.#bytes = Infinity;
    for (const batch of other.#batches) this.#append(batch);
  }

  /**
   * A filter that rejects each returned document once, and accepts all others.
   * `onTwin` is called for one with the `_id` and time of a document that was rejected.
   */
  skipReturned(keys: Keys, onTwin?: () => void): (document: Document) => boolean {
    const counts = new Map<string, number>();
    for (const batch of this.#batches) {
      for (const identity of batch.toString().split('\n'))
        counts.set(identity, (counts.get(identity) ?? 0) + 1);
    }
    return (document) => {
      if (counts.size === 0) return true;
      const identity = identityOf(document, keys);
      const count = counts.get(identity);
      if (count === 0) onTwin!();
      else if (count === 1 && !onTwin) counts.delete(identity);
      else if (count) counts.set(identity, count - 1);
      return !count;
    };
  }

  #append(batch: Buffer): void {
    this.#bytes += batch.length;
    if (this.isComplete) this.#batches.push(batch);
    else this.#batches = [];
  }
}
