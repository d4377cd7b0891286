import { isUtf8 } from 'node:buffer';
import { LONGEST_ITEM, NOT_UTF8, Pieces, TOO_LONG, type Item, type Splitter } from './item.js';

const NEWLINE = 0x0a;

/** Undefined stands for a line that is not UTF-8. */
function decode(bytes: Buffer): (string | undefined)[] {
  if (isUtf8(bytes)) {
    const text = bytes.toString();
    return text.includes('\r') ? text.replace(/\r$/, '').split(/\r\n?|\n/) : text.split('\n');
  }
  return bytes
    .toString('latin1')
    .split('\n')
    .flatMap((text) => {
      const line = Buffer.from(text, 'latin1');
      return isUtf8(line) ? decode(line) : undefined;
    });
}

/**
 * Gives each line that is not blank. NUL bytes before a line are passed over: logrotate's
 * copytruncate leaves as many as the log was long.
 */
export class LineSplitter implements Splitter {
  line = 1;
  readonly #begun = new Pieces();
  /** The NUL bytes before the line that is begun. */
  #hole = 0;

  push(chunk: Buffer): Item[] {
    const first = chunk.indexOf(NEWLINE);
    this.#extend(first < 0 ? chunk : chunk.subarray(0, first));
    if (first < 0) return [];
    const items = this.end();
    const last = chunk.lastIndexOf(NEWLINE);
    if (last > first)
      for (const line of decode(chunk.subarray(first + 1, last))) this.#add(items, line);
    this.#extend(chunk.subarray(last + 1));
    return items;
  }

  end(): Item[] {
    const [bytes, hole] = [this.#begun.take(), this.#hole];
    this.#hole = 0;
    if (!bytes) return [{ line: this.line++, unreadable: TOO_LONG }];
    const items: Item[] = [];
    const isWhole = hole + bytes.length <= LONGEST_ITEM;
    const lines = decode(hole > 0 && isWhole ? Buffer.concat([Buffer.alloc(hole), bytes]) : bytes);
    for (const line of lines) this.#add(items, line, isWhole);
    return items;
  }

  #extend(bytes: Buffer): void {
    let start = 0;
    if (this.#begun.length === 0) while (start < bytes.length && bytes[start] === 0) start++;
    this.#hole += start;
    this.#begun.add(bytes.subarray(start));
  }

  #add(items: Item[], content: string | undefined, isWhole = true): void {
    const line = this.line++;
    if (content === undefined) return void items.push({ line, unreadable: NOT_UTF8 });
    // This also takes off a byte order mark.
    const trimmed = content.trim();
    const text = trimmed[0] === '\0' ? trimmed.replace(/^\0+/, '').trim() : trimmed;
    if (text !== '') items.push({ line, text, wholeLine: isWhole ? trimmed : undefined });
  }
}
