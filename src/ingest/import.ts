import type { W } from 'mongodb';
import { pathsOverlap } from '../documents.js';
import { messageOf, RotateError } from '../errors.js';
import type { Period } from '../model/period.js';
import type { AnySeries } from '../series/series.js';
import { checksumOf, EntryMaker, type Entry } from './entries.js';
import { LineSample, recognize, type Recognized } from './imported-files.js';
import { decompressed, readLines, type Line } from './lines.js';
import { replayOf, type Replay, type Source } from './replay.js';
import { Sink } from './sink.js';

export type { Source };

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
}

export interface ImportResult {
  imported: number;
  /** Lines that an earlier import had brought in. */
  alreadyThere: number;
  rejected: number;
  collections: Map<string, { documents: number; period?: Period }>;
}

/** Reading waits once this much is ready and the last round is still being written. */
const ROUND = { documents: 50_000, bytes: 24 * 2 ** 20 };

async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<Line[]> {
  try {
    yield* readLines(decompressed(input));
  } catch (cause) {
    if (cause instanceof RotateError) throw cause;
    yield [
      {
        unreadable: `the file cannot be read from here on (${messageOf(cause)}): import a good copy to add the rest`,
      },
    ];
  }
}

async function* entriesOf(
  { config, time, calendar, signal }: AnySeries,
  input: AsyncIterable<Buffer>,
  { omit }: ImportOptions,
  fileNumber: number,
  reject?: (line: number, reason: string) => void,
): AsyncGenerator<Entry[]> {
  const needsTime = config.policy === 'rotate' || config.policy === 'ttl';
  const maker = new EntryMaker({ time, zone: calendar.zone, needsTime, omit }, fileNumber);
  let number = 0;
  for await (const batch of linesOf(input)) {
    const entries: Entry[] = [];
    for (const line of batch) {
      number++;
      try {
        if (typeof line !== 'string') throw new Error(line.unreadable);
        // This also takes off a byte order mark.
        const text = line.trim();
        if (text !== '') entries.push(maker.make(text, number));
      } catch (error) {
        reject?.(number, messageOf(error));
      }
    }
    if (entries.length > 0) yield entries;
    if (signal?.aborted) return;
  }
}

/** Undefined for a file with no line to import, or whose first line brings its own `_id`. */
async function recognizeFile(
  series: AnySeries,
  file: Replay,
  options: ImportOptions,
): Promise<Recognized | undefined> {
  let head: Entry[] = [];
  for await (head of entriesOf(series, file.read(), options, 0)) break;
  if (head.length === 0 || head[0]!.hasOwnId) return undefined;

  async function* checksums(): AsyncGenerator<number[]> {
    for await (const lines of linesOf(file.read())) {
      if (series.signal?.aborted) break;
      yield lines.filter((line) => typeof line === 'string').map((line) => checksumOf(line.trim()));
    }
  }
  async function isAllStored(number: number): Promise<boolean> {
    let isAnyNew = false;
    const tally = { added: () => (isAnyNew = true), alreadyThere() {}, rejected() {} };
    const sink = new Sink(series, { dryRun: true }, tally);
    for await (const entries of entriesOf(series, file.read(), options, number)) {
      await sink.put(entries);
      if (isAnyNew) return false;
    }
    return true;
  }
  return recognize(series, { head, checksums, isAllStored }, options.dryRun);
}

async function importSource(
  series: AnySeries,
  source: Source,
  file: Replay,
  options: ImportOptions,
  result: ImportResult,
): Promise<void> {
  const recognized = await recognizeFile(series, file, options);
  if (series.signal?.aborted) return;
  const input = file.readLastTime();
  const storedBefore = result.alreadyThere;
  const sample = new LineSample();
  const refused = new Set<number>();
  function reject(line: number, reason: string): void {
    result.rejected++;
    options.onRejection({ file: source.name, line, reason });
  }
  const sink = new Sink(series, options, {
    rejected(line, reason) {
      refused.add(line);
      reject(line, reason);
    },
    alreadyThere: (count) => (result.alreadyThere += count),
    added(name, count, period) {
      result.imported += count;
      result.collections.set(name, {
        documents: (result.collections.get(name)?.documents ?? 0) + count,
        period,
      });
    },
  });

  // Each round takes whatever was read while the one before was being written.
  let ready: Entry[] = [];
  let readyBytes = 0;
  let round: Promise<void> | undefined;
  function startRound(): void {
    if (round || ready.length === 0) return;
    const entries = ready;
    round = sink.put(entries).then(() => {
      // A refused line may be put right, and the file must still be recognized then.
      sample.add(entries.filter(({ line }) => !refused.has(line)));
      refused.clear();
      round = undefined;
      startRound();
    });
    // A failed round stays where it is, and throws when it is next waited for.
    round.catch(() => {});
    [ready, readyBytes] = [[], 0];
  }

  let done = 0;
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of input) {
      series.onProgress?.({
        task: `import ${source.name} (bytes)`,
        done: (done += chunk.length),
        total: source.size,
      });
      yield chunk;
    }
  }
  for await (const entries of entriesOf(
    series,
    counted(),
    options,
    recognized?.number ?? 0,
    reject,
  )) {
    for (const entry of entries) {
      ready.push(entry);
      readyBytes += entry.bytes.length;
    }
    startRound();
    if (ready.length >= ROUND.documents || readyBytes >= ROUND.bytes) await round;
  }
  while (round) await round;
  await recognized?.save(sample, result.alreadyThere > storedBefore);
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
  const result: ImportResult = {
    imported: 0,
    alreadyThere: 0,
    rejected: 0,
    collections: new Map(),
  };
  for (const source of sources) {
    if (series.signal?.aborted) break;
    const file = await replayOf(source);
    await importSource(series, source, file, options, result).finally(() => file.close());
  }
  return result;
}
