import { BSON, type Document } from 'mongodb';
import { crc32 } from 'node:zlib';
import { unset } from '../documents.js';
import { parseInstant } from '../model/instant.js';
import { ALL_TIME, timeCodec, type TimeCodec } from '../model/time-codec.js';
import { FarDate } from '../mongo/exact.js';
import { RawValue } from '../mongo/raw.js';
import { accessLogIdentity, hasFieldsBeforeHost, parseAccessLog } from './access-log.js';
import { LONGEST_ITEM, type Place, type TextItem } from './item.js';
import { parseJsonItem, type ParsedJson } from './json-item.js';
import { LineIds } from './line-ids.js';
import { whyNoTime } from './no-time.js';

/** One line, ready to insert. */
export interface Entry extends Place {
  /** BSON, with `_id` first. */
  bytes: Uint8Array;
  instant: number;
  /** The line has its own `_id`, so a stored document with that `_id` may be a different one. */
  hasOwnId: boolean;
  /** CRC-32 of the line's identity, by which its file is recognized later. */
  checksum: number;
  /** The `_id` that release 0.1.0 gave the line, if that may be another. */
  formerId?: RawValue;
}

export interface EntryRules {
  time: TimeCodec;
  zone: string;
  needsTime: boolean;
  omit: string[];
}

const SLAB_BYTES = 2 ** 20;
/** The type and name of an ObjectId `_id`. */
const ID_HEAD = Buffer.from('\x07_id\0');

/** The checksum that the line's entry would have. */
export function checksumOf(text: string): number {
  return crc32(text.startsWith('{') ? text : accessLogIdentity(text));
}

/** The identity by which release 0.1.0 stored the item. Undefined if it could not read it. */
function formerIdentity({ text, wholeLine }: TextItem, identity: string): string | undefined {
  if (text.startsWith('{')) return wholeLine === text ? identity : undefined;
  if (wholeLine === undefined || hasFieldsBeforeHost(wholeLine)) return undefined;
  return wholeLine === text ? identity : accessLogIdentity(wholeLine);
}

function setPath(document: Document, path: string, value: unknown): void {
  const steps = path.split('.');
  const last = steps.pop()!;
  steps.reduce((parent, step) => (parent[step] ??= {}) as Document, document)[last] = value;
}

function withIdFirst(document: Document): Document {
  return Object.keys(document)[0] === '_id'
    ? document
    : new Map([['_id', document._id], ...Object.entries(document)]);
}

/** Turns the lines of one file into entries. */
export class EntryMaker {
  readonly #ids: LineIds;
  /** An id depends on the lines before it, so those of 0.1.0 part from ours at a line that it read differently. */
  #formerIds?: LineIds;
  #slab = Buffer.alloc(0);
  #used = 0;
  readonly #omitted: string[][];
  /** The time field of a line. If the series keeps its time in `_id`, a new `_id` is made from it. */
  readonly #date: TimeCodec;

  constructor(
    private readonly rules: EntryRules,
    fileNumber: number,
  ) {
    this.#ids = new LineIds(fileNumber);
    this.#omitted = rules.omit.map((path) => path.split('.'));
    this.#date = rules.time.bsonType === 'objectId' ? timeCodec('time') : rules.time;
  }

  /** Throws with the reason if the line cannot be imported. */
  make(item: TextItem): Entry {
    const { text, line } = item;
    const { time } = this.rules;
    const { document, identity = text, isLenient } = this.#parse(item);
    const hasOwnId = document._id !== undefined;
    const isTimeInId = time !== this.#date;
    const instant =
      isTimeInId && hasOwnId ? time.instantOf(document._id) : this.#readTime(document);
    if (instant === undefined && this.rules.needsTime) {
      throw new Error(
        isTimeInId && hasOwnId ? 'its _id is not an ObjectId' : whyNoTime(document, this.#date),
      );
    }
    if (isTimeInId && !(instant! >= 0 && instant! < 2 ** 32 * 1000))
      throw new Error('an ObjectId cannot hold its time');
    for (const path of this.#omitted) unset(document, path);

    if (text.length > LONGEST_ITEM / 16 && BSON.calculateObjectSize(document) > LONGEST_ITEM - 32) {
      throw new Error('it makes a document larger than 16 MB');
    }
    const at = instant ?? 0;
    const former = hasOwnId || isLenient ? undefined : formerIdentity(item, identity);
    if (!hasOwnId && former !== identity) this.#formerIds ??= this.#ids.fork();
    const bytes = hasOwnId
      ? BSON.serialize(withIdFirst(document))
      : this.#withNewId(document, text.length, identity, at);
    const checksum = hasOwnId ? 0 : crc32(identity);
    const formerId = this.#formerId(former, at);
    return { line, document: item.document, bytes, instant: at, hasOwnId, checksum, formerId };
  }

  #parse(item: TextItem): ParsedJson & { identity?: string } {
    const { zone } = this.rules;
    if (item.text.startsWith('{')) return parseJsonItem(item, zone);
    const parsed = parseAccessLog(item.text, zone);
    const { path, format } = this.#date;
    if (path !== 'time' || format !== 'date')
      setPath(parsed.document, path, this.#date.encode(Number(parsed.document.time)));
    return parsed;
  }

  #formerId(identity: string | undefined, instant: number): RawValue | undefined {
    if (!this.#formerIds || identity === undefined) return undefined;
    const bytes = Buffer.allocUnsafe(12);
    this.#formerIds.write(identity, instant, bytes, 0);
    return new RawValue(bytes, BSON.BSONType.objectId);
  }

  /** Serializes into a shared slab, and writes the `_id` in front: far cheaper than a buffer each. */
  #withNewId(document: Document, textLength: number, identity: string, instant: number): Buffer {
    // No character of a line makes more than 9 bytes of BSON.
    const room = textLength * 9 + 1024;
    if (this.#used + room > this.#slab.length) {
      this.#slab = Buffer.allocUnsafe(Math.max(SLAB_BYTES, Math.min(room, LONGEST_ITEM)));
      this.#used = 0;
    }
    const start = this.#used;
    const index = start + ID_HEAD.length + 12;
    this.#used = BSON.serializeWithBufferAndIndex(document, this.#slab, { index }) + 1;
    this.#slab.writeInt32LE(this.#used - start, start);
    this.#slab.set(ID_HEAD, start + 4);
    this.#ids.write(identity, instant, this.#slab, start + 4 + ID_HEAD.length);
    return this.#slab.subarray(start, this.#used);
  }

  #readTime(document: Document): number | undefined {
    const { zone, needsTime } = this.rules;
    let value = this.#date.valueIn(document);
    const keepsDates = this.#date.format === 'date';
    // A policy that needs no time uses it only in the `_id`, which a format must not change.
    if (!keepsDates && needsTime) return this.#date.instantOf(value);
    if (typeof value === 'string') {
      try {
        value = parseInstant(value, zone);
        if (keepsDates) setPath(document, this.#date.path, value);
      } catch (error) {
        if (needsTime) throw error;
      }
    }
    if (value instanceof FarDate) return value.milliseconds < 0 ? ALL_TIME.start : ALL_TIME.end;
    return value instanceof Date ? value.getTime() : undefined;
  }
}
