import { RotateError } from '../errors.js';
import { includes, NAMEABLE } from '../model/period.js';
import type { TimeCodec } from '../model/time-codec.js';
import { decodeScalar, isNested } from '../mongo/exact.js';
import { PathScanner } from '../mongo/scan.js';
import { changeLayout } from '../series/change-layout.js';
import type { Lease } from '../series/leases.js';
import type { Series } from '../series/series.js';
import { counted, NO_CONTENTS, tracked, type Batches } from './contents.js';
import { listExports } from './list.js';
import type { Manifest } from './manifest.js';
import { recountExport } from './records.js';
import type { ExportLocation } from './stores/store.js';
import { readChecked, verify } from './verify.js';

/* Replaces an export with its next generation. stores/generations.ts has the readers' side. */

/** Finds the oldest and the newest time in the documents that it is shown. */
class TimeSpan {
  readonly #scanner = new PathScanner();
  #oldest = Infinity;
  #newest = -Infinity;

  constructor(time: TimeCodec) {
    this.#scanner.on(time.path, (bytes, element, inArray) => {
      if (inArray || isNested(element)) return;
      const instant = time.instantOf(decodeScalar(bytes, element)) ?? NaN;
      if (!includes(NAMEABLE, instant)) return;
      this.#oldest = Math.min(this.#oldest, instant);
      this.#newest = Math.max(this.#newest, instant);
    });
  }

  /** Passes batches on, and notes their times. */
  async *watch(batches: Batches): Batches {
    for await (const documents of batches) {
      for (const document of documents) this.#scanner.scan(document);
      yield documents;
    }
  }

  describe(): Pick<Manifest, 'oldest' | 'newest'> {
    const [oldest, newest] = [this.#oldest, this.#newest].map((instant) =>
      Number.isFinite(instant) ? new Date(instant).toISOString() : undefined,
    );
    return { oldest, newest };
  }
}

/** Writes `batches` to `to`, as a generation of the export that `from` has, and verifies them. */
async function writeGeneration(
  series: Series,
  lease: Lease,
  [from, to]: [ExportLocation, ExportLocation],
  manifest: Manifest,
  batches: Batches,
): Promise<void> {
  const { database, period, exportedAt, generation, count } = manifest;
  const { time } = series;
  const about = {
    database,
    series: series.name,
    collection: to.name,
    period,
    ...time.recorded,
    exportedAt,
  };
  const contents = { ...NO_CONTENTS };
  const span = new TimeSpan(time);
  const written = span.watch(
    counted(tracked(series, `write ${to.name}`, count, batches), contents),
  );
  const describe = (): Manifest => ({ ...about, ...span.describe(), ...contents, generation });
  await to.write(await from.definition(manifest), written, describe, lease, time);
  await verify(series, to);
}

/** Copies the next generation, which must have been verified, to the export's own name. */
async function copyBack(series: Series, lease: Lease, place: ExportLocation): Promise<void> {
  const { own, next } = place.generations!;
  const manifest = await next.manifest();
  await writeGeneration(series, lease, [next, own], manifest, readChecked(next, manifest));
}

async function dropNext(series: Series, lease: Lease, place: ExportLocation): Promise<void> {
  const { own, next } = place.generations!;
  await recountExport(series, place.name, (await own.manifest()).count);
  await next.remove(lease);
}

/** Finishes or takes back a rewrite that was cut short. Whichever generation is whole stays. */
export async function settle(series: Series, lease: Lease, place: ExportLocation): Promise<void> {
  const { own, next } = place.generations!;
  // There may still be a draft, or an unfinished upload.
  if (!(await next.isTaken())) return next.remove(lease);
  await verify(series, own).catch(async (error: unknown) => {
    if (!(error instanceof RotateError) || error.code !== 'EXPORT') throw error;
    await verify(series, next).catch(() => Promise.reject(error));
    await own.remove(lease);
    await copyBack(series, lease, place);
  });
  await dropNext(series, lease, place);
}

/** Settles the rewrite that the state says was under way, if there was one. */
export async function settleRewrite(series: Series, lease: Lease): Promise<void> {
  await lease.renew();
  const { rewriting } = lease.state;
  if (!rewriting) return;
  const listed = (await listExports(series)).find(({ name }) => name === rewriting);
  if (listed) await settle(series, lease, listed.place);
  await lease.update({ $unset: { rewriting: true } });
}

/**
 * Replaces an export with what `select` passes on of its documents. `beforeSwitch` runs under the
 * lock that holds wait for, and throws to keep the old generation.
 */
export async function rewrite(
  series: Series,
  lease: Lease,
  place: ExportLocation,
  select: (batches: Batches) => Batches,
  beforeSwitch: (lock: Lease) => Promise<undefined>,
): Promise<void> {
  const { own, next } = place.generations!;
  await settle(series, lease, place);
  await lease.update({ $set: { rewriting: place.name } });
  const old = await own.manifest();
  const manifest = { ...old, generation: (old.generation ?? 1) + 1 };
  try {
    await writeGeneration(series, lease, [own, next], manifest, select(readChecked(own, old)));
    await changeLayout(series, 'drop', () => own.remove(lease), beforeSwitch);
  } catch (error) {
    // If this fails too, the next pass or erase does it.
    await settleRewrite(series, lease).catch(() => {});
    throw error;
  }
  await copyBack(series, lease, place);
  await dropNext(series, lease, place);
  await lease.update({ $unset: { rewriting: true } });
}
