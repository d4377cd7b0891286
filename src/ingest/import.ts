import type { W } from 'mongodb';
import { needsTime } from '../config/needs-time.js';
import { pathsOverlap } from '../documents.js';
import { messageOf, RotateError } from '../errors.js';
import type { AnySeries } from '../series/series.js';
import { checksumOf, EntryMaker, type Entry } from './entries.js';
import { LineSample, recognize, type Recognized } from './imported-files.js';
import type { Place } from './item.js';
import { readItems } from './read-items.js';
import { replayOf, type Replay, type Source } from './replay.js';
import { ImportResult, Sink, type Reject } from './sink.js';

export interface Rejection {
  file: string;
  line: number;
  reason: string;
}

export interface ImportOptions {
  omit: string[];
  w?: W;
  dryRun?: boolean;
  onRejection(rejection: Rejection): void;
  /** Called before the first document of each file is stored. */
  prepare?(): Promise<void>;
}

/** Reading pauses once this much waits behind the batch that is being written. */
const MOST_WAITING = { documents: 50_000, bytes: 24 * 2 ** 20 };

/** The import of one file, which is read once to recognize it and once more to store it. */
class FileImport {
  constructor(
    private readonly series: AnySeries,
    private readonly options: ImportOptions,
    private readonly source: Source,
    private readonly file: Replay,
  ) {}

  async run(result: ImportResult): Promise<void> {
    const { series, options, source } = this;
    const recognized = await this.#recognize();
    if (series.signal?.aborted) return;
    const storedBefore = result.alreadyThere;
    const sample = new LineSample();
    const refused = new Set<Place>();
    function reject({ line, document }: Place, why: string): void {
      result.rejected++;
      const reason = document ? `document ${document}: ${why}` : why;
      options.onRejection({ file: source.name, line, reason });
    }
    const sink = new Sink(series, options, result, (entry, reason) => {
      refused.add(entry);
      reject(entry, reason);
    });

    // Each batch takes whatever was read while the one before was being written.
    let waiting: Entry[] = [];
    let waitingBytes = 0;
    let writing: Promise<void> | undefined;
    function writeNext(): void {
      if (writing || waiting.length === 0) return;
      const entries = waiting;
      writing = sink.put(entries).then(() => {
        // The user may correct a refused line, and the file must still be recognized then.
        sample.add(entries.filter((entry) => !refused.has(entry)));
        refused.clear();
        writing = undefined;
        writeNext();
      });
      // A failed write stays in `writing`, and throws when that is next awaited.
      writing.catch(() => {});
      [waiting, waitingBytes] = [[], 0];
    }

    for await (const entries of this.#entries(this.#withProgress(), recognized?.number, reject)) {
      for (const entry of entries) {
        waiting.push(entry);
        waitingBytes += entry.bytes.length;
      }
      writeNext();
      if (waiting.length >= MOST_WAITING.documents || waitingBytes >= MOST_WAITING.bytes)
        await writing;
    }
    while (writing) await writing;
    await recognized?.save(sample, result.alreadyThere > storedBefore);
  }

  async *#withProgress(): AsyncGenerator<Buffer> {
    const { name, size: total } = this.source;
    let done = 0;
    for await (const chunk of this.file.readLastTime()) {
      done += chunk.length;
      this.series.onProgress?.({ task: `import ${name} (bytes)`, done, total });
      yield chunk;
    }
  }

  async *#entries(
    input: AsyncIterable<Buffer>,
    fileNumber = 0,
    reject?: Reject,
  ): AsyncGenerator<Entry[]> {
    const { config, time, calendar, signal } = this.series;
    const { omit } = this.options;
    const rules = { time, zone: calendar.zone, needsTime: needsTime(config.policy), omit };
    const maker = new EntryMaker(rules, fileNumber);
    for await (const items of readItems(input)) {
      const entries: Entry[] = [];
      for (const item of items) {
        try {
          if ('text' in item) entries.push(maker.make(item));
          else reject?.(item, item.unreadable);
        } catch (error) {
          reject?.(item, messageOf(error));
        }
      }
      if (entries.length > 0) yield entries;
      if (signal?.aborted) return;
    }
  }

  /** Undefined for a file with no line to import, or whose first line has its own `_id`. */
  async #recognize(): Promise<Recognized | undefined> {
    const { series, file, options } = this;
    let head: Entry[] = [];
    for await (head of this.#entries(file.read())) break;
    if (head.length === 0) return undefined;
    await options.prepare?.();
    if (head[0]!.hasOwnId) return undefined;

    async function* checksums(): AsyncGenerator<number[]> {
      for await (const items of readItems(file.read())) {
        if (series.signal?.aborted) break;
        yield items.filter((item) => 'text' in item).map(({ text }) => checksumOf(text));
      }
    }
    const isAllStored = async (number: number): Promise<boolean> => {
      const result = new ImportResult();
      const sink = new Sink(series, { dryRun: true }, result);
      for await (const entries of this.#entries(file.read(), number)) {
        await sink.put(entries);
        if (result.imported > 0) return false;
      }
      return true;
    };
    return recognize(series, { head, checksums, isAllStored }, options.dryRun);
  }
}

export async function importSources(
  series: AnySeries,
  sources: Source[],
  options: ImportOptions,
): Promise<ImportResult> {
  const needed = options.omit.find(
    (path) => path === '_id' || pathsOverlap(path, series.time.path),
  );
  if (needed)
    throw new RotateError(
      'USAGE',
      `"${needed}" cannot be omitted, as every document needs it. Take it out of --omit.`,
    );
  const result = new ImportResult();
  for (const source of sources) {
    if (series.signal?.aborted) break;
    const file = await replayOf(source);
    await new FileImport(series, options, source, file).run(result).finally(() => file.close());
  }
  return result;
}
