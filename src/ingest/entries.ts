import { BSON, type Document } from 'mongodb';
import { parseInstant } from '../calendar/instant.js';
import type { TimeField } from '../calendar/time-field.js';
import { unset } from '../documents.js';
import { protectLongs, revive } from '../extended-json.js';
import { parseAccessLog, type ParsedLine } from './access-log.js';
import { LineIds } from './line-ids.js';
import { LONGEST_LINE } from './lines.js';

/** One line, ready to insert. */
export interface Entry {
  line: number;
  /** BSON, with `_id` first. */
  bytes: Uint8Array;
  instant: number;
  /** The line brought its own `_id`, so a document with that `_id` may be another one. */
  hasOwnId: boolean;
}

export interface EntryRules {
  time: TimeField;
  zone: string;
  needsTime: boolean;
  omit: string[];
}

function parseJsonLine(line: string, zone: string): ParsedLine {
  let parsed: unknown;
  try {
    parsed = JSON.parse(protectLongs(line));
  } catch {
    throw new Error('it is not valid JSON: write one whole object a line');
  }
  return { document: revive(parsed, zone) as Document, identity: line };
}

function setPath(document: Document, path: string, value: unknown): void {
  const steps = path.split('.');
  const last = steps.pop()!;
  steps.reduce((parent, step) => (parent[step] ??= {}) as Document, document)[last] = value;
}

/** Turns the lines of one file into entries. */
export class EntryMaker {
  readonly #ids = new LineIds();
  readonly #omitted: string[][];
  /** The field that has a line's time. With `timeField: _id`, that goes into the new `_id`. */
  readonly #source: string;

  constructor(private readonly rules: EntryRules) {
    this.#omitted = rules.omit.map((path) => path.split('.'));
    this.#source = rules.time.isId ? 'time' : rules.time.path;
  }

  /** Throws with the reason if the line cannot be imported. */
  make(text: string, line: number): Entry {
    const { time, zone } = this.rules;
    const isJson = text.startsWith('{');
    const { document, identity } = isJson ? parseJsonLine(text, zone) : parseAccessLog(text, zone);
    if (!isJson && this.#source !== 'time') setPath(document, this.#source, document.time);

    const hasOwnId = document._id !== undefined;
    const instant = time.isId && hasOwnId ? time.instantOf(document._id) : this.#readTime(document);
    if (instant === undefined && this.rules.needsTime) {
      throw new Error(
        time.isId && hasOwnId
          ? 'its _id is not an ObjectId'
          : `it has no date in "${this.#source}": write one like 2026-01-31T12:00:00Z`,
      );
    }
    if (time.isId && !(instant! >= 0 && instant! < 2 ** 32 * 1000))
      throw new Error('an ObjectId cannot hold its time');
    for (const path of this.#omitted) unset(document, path);

    const _id: unknown = hasOwnId ? document._id : this.#ids.next(identity, instant ?? 0);
    const stored = { _id, ...document };
    if (text.length > LONGEST_LINE / 16 && BSON.calculateObjectSize(stored) > LONGEST_LINE)
      throw new Error('it makes a document larger than 16 MB');
    return { line, bytes: BSON.serialize(stored), instant: instant ?? 0, hasOwnId };
  }

  #readTime(document: Document): number | undefined {
    const { time, zone, needsTime } = this.rules;
    let value: unknown = time.isId ? document.time : time.valueIn(document);
    if (typeof value === 'string') {
      try {
        setPath(document, this.#source, (value = parseInstant(value, zone)));
      } catch (error) {
        if (needsTime) throw error;
      }
    }
    return value instanceof Date ? value.getTime() : undefined;
  }
}
