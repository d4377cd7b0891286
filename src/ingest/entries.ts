import { BSON, type Document } from 'mongodb';
import { crc32 } from 'node:zlib';
import { unset } from '../documents.js';
import { parseInstant } from '../model/instant.js';
import { ALL_TIME, timeCodec, type TimeCodec } from '../model/time-codec.js';
import { FarDate } from '../mongo/exact.js';
import { parseJson } from '../mongo/extended-json.js';
import { accessLogIdentity, parseAccessLog, type ParsedLine } from './access-log.js';
import { LineIds } from './line-ids.js';
import { LONGEST_LINE } from './lines.js';

/** One line, ready to insert. */
export interface Entry {
  line: number;
  /** BSON, with `_id` first. */
  bytes: Uint8Array;
  instant: number;
  /** The line has its own `_id`, so a stored document with that `_id` may be a different one. */
  hasOwnId: boolean;
  /** CRC-32 of the line's identity, by which its file is recognized later. */
  checksum: number;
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

function parseJsonLine(line: string, zone: string): ParsedLine {
  try {
    return { document: parseJson(line, zone) as Document, identity: line };
  } catch (error) {
    if ((error as Error).name !== 'SyntaxError') throw error;
    throw new Error('it is not valid JSON: write one whole object a line', { cause: error });
  }
}

/** The checksum that the line's entry would have. */
export function checksumOf(text: string): number {
  return crc32(text.startsWith('{') ? text : accessLogIdentity(text));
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
  #slab = Buffer.alloc(0);
  #used = 0;
  readonly #omitted: string[][];
  /** The Date field of a line. If the series keeps its time in `_id`, a new `_id` is made from it. */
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
  make(text: string, line: number): Entry {
    const { time, zone } = this.rules;
    const isJson = text.startsWith('{');
    const { document, identity } = isJson ? parseJsonLine(text, zone) : parseAccessLog(text, zone);
    if (!isJson && this.#date.path !== 'time') setPath(document, this.#date.path, document.time);

    const hasOwnId = document._id !== undefined;
    const isTimeInId = time !== this.#date;
    const instant =
      isTimeInId && hasOwnId ? time.instantOf(document._id) : this.#readTime(document);
    if (instant === undefined && this.rules.needsTime) {
      throw new Error(
        isTimeInId && hasOwnId
          ? 'its _id is not an ObjectId'
          : `it has no date in "${this.#date.path}": write one like 2026-01-31T12:00:00Z`,
      );
    }
    if (isTimeInId && !(instant! >= 0 && instant! < 2 ** 32 * 1000))
      throw new Error('an ObjectId cannot hold its time');
    for (const path of this.#omitted) unset(document, path);

    if (text.length > LONGEST_LINE / 16 && BSON.calculateObjectSize(document) > LONGEST_LINE - 32) {
      throw new Error('it makes a document larger than 16 MB');
    }
    const bytes = hasOwnId
      ? BSON.serialize(withIdFirst(document))
      : this.#withNewId(document, text.length, identity, instant ?? 0);
    const checksum = hasOwnId ? 0 : crc32(identity);
    return { line, bytes, instant: instant ?? 0, hasOwnId, checksum };
  }

  /** Serializes into a shared slab, and writes the `_id` in front: far cheaper than a buffer each. */
  #withNewId(document: Document, textLength: number, identity: string, instant: number): Buffer {
    // No character of a line makes more than 9 bytes of BSON.
    const room = textLength * 9 + 1024;
    if (this.#used + room > this.#slab.length) {
      this.#slab = Buffer.allocUnsafe(Math.max(SLAB_BYTES, Math.min(room, LONGEST_LINE)));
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
    if (typeof value === 'string') {
      try {
        setPath(document, this.#date.path, (value = parseInstant(value, zone)));
      } catch (error) {
        if (needsTime) throw error;
      }
    }
    if (value instanceof FarDate) return value.milliseconds < 0 ? ALL_TIME.start : ALL_TIME.end;
    return value instanceof Date ? value.getTime() : undefined;
  }
}
