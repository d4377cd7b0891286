import { messageOf, RotateError } from '../errors.js';
import { decompressed } from './gzip.js';
import type { Item, Splitter } from './item.js';
import { JsonSplitter } from './json-objects.js';
import { LineSplitter } from './lines.js';

/** Runs both splitters until the start of the file has shown which one it needs. */
class AnySplitter implements Splitter {
  readonly #json = new JsonSplitter();
  readonly #lines = new LineSplitter();
  #waiting: Item[] = [];

  get line(): number {
    return (this.#json.isNeeded ? this.#json : this.#lines).line;
  }

  push(chunk: Buffer): Item[] {
    return this.#split((splitter) => splitter.push(chunk));
  }

  end(): Item[] {
    return this.#split((splitter) => splitter.end());
  }

  #split(step: (splitter: Splitter) => Item[]): Item[] {
    const objects = this.#json.isNeeded === false ? [] : step(this.#json);
    if (this.#json.isNeeded) return objects;
    this.#waiting = this.#waiting.concat(step(this.#lines));
    return this.#json.isNeeded === false ? this.#waiting.splice(0) : [];
  }
}

/** The items of a file, plain or gzipped, in batches. A batch may be empty. */
export async function* readItems(input: AsyncIterable<Buffer>): AsyncGenerator<Item[]> {
  const splitter = new AnySplitter();
  try {
    for await (const chunk of decompressed(input)) yield splitter.push(chunk);
    yield splitter.end();
  } catch (cause) {
    if (cause instanceof RotateError) throw cause;
    const unreadable = `the file cannot be read from here on (${messageOf(cause)}): import a good copy to add the rest`;
    yield [{ line: splitter.line, unreadable }];
  }
}
