import type { W } from 'mongodb';
import type { Period } from '../calendar/period.js';
import type { AnySeries } from '../catalog/series.js';
import { pathsOverlap } from '../documents.js';
import { messageOf, RotateError } from '../errors.js';
import { EntryMaker, type Entry } from './entries.js';
import { decompressed, readLines } from './lines.js';
import { Sink } from './sink.js';

export interface Source {
  name: string;
  size?: number;
  open(): AsyncIterable<Buffer>;
}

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

async function importSource(
  series: AnySeries,
  source: Source,
  options: ImportOptions,
  result: ImportResult,
): Promise<void> {
  const { config, time, calendar } = series;
  function reject(line: number, reason: string): void {
    result.rejected++;
    options.onRejection({ file: source.name, line, reason });
  }
  const needsTime = config.policy === 'rotate' || config.policy === 'ttl';
  const maker = new EntryMaker({ time, zone: calendar.zone, needsTime, omit: options.omit });
  const sink = new Sink(series, options, {
    rejected: reject,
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
    round = sink.put(ready).then(() => {
      round = undefined;
      startRound();
    });
    // A failed round stays where it is, and throws when it is next waited for.
    round.catch(() => {});
    [ready, readyBytes] = [[], 0];
  }

  let done = 0;
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of source.open()) {
      series.onProgress?.({
        task: `import ${source.name} (bytes)`,
        done: (done += chunk.length),
        total: source.size,
      });
      yield chunk;
    }
  }
  let number = 0;
  async function* lines(): ReturnType<typeof readLines> {
    try {
      yield* readLines(decompressed(counted()));
    } catch (cause) {
      reject(
        number + 1,
        `the file cannot be read from here on (${messageOf(cause)}): import a good copy to add the rest`,
      );
    }
  }

  for await (const batch of lines()) {
    for (const line of batch) {
      number++;
      try {
        if (typeof line !== 'string') throw new Error(line.unreadable);
        // This also takes off a byte order mark.
        const text = line.trim();
        if (text === '') continue;
        const entry = maker.make(text, number);
        ready.push(entry);
        readyBytes += entry.bytes.length;
      } catch (error) {
        reject(number, messageOf(error));
      }
    }
    startRound();
    if (ready.length >= ROUND.documents || readyBytes >= ROUND.bytes) await round;
    if (series.signal?.aborted) break;
  }
  while (round) await round;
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
  for (const source of sources)
    if (!series.signal?.aborted) await importSource(series, source, options, result);
  return result;
}
