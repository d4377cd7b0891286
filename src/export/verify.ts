import { RotateError } from '../errors.js';
import { toRotateError } from '../mongo/errors.js';
import type { Series } from '../series/series.js';
import { counted, NO_CONTENTS, sameContents, tracked, type Batches } from './contents.js';
import type { Manifest } from './manifest.js';
import { rewrittenError } from './stores/generations.js';
import type { ExportLocation } from './stores/store.js';

/** For `.catch()`: says what could not be done, unless it was for a passing reason. */
export function explainFailure(what: string, fix: string): (cause: unknown) => never {
  return (cause) => {
    const { retryable, code, message } = toRotateError(cause);
    if (retryable || code === 'EXPORT' || (cause as Error).name === 'AbortError') throw cause;
    throw new RotateError('EXPORT', `${what}: ${message.replace(/\.$/, '')}. ${fix}`, { cause });
  };
}

/** An export's documents. Throws at the end unless they were those of the manifest. */
export async function* readChecked(place: ExportLocation, manifest: Manifest): Batches {
  const found = { ...NO_CONTENTS };
  yield* counted(place.read(manifest), found);
  if (sameContents(found, manifest)) return;
  // A copy in a database is read by its name, which an erase may have given to the next generation.
  if (!sameContents(await place.manifest(), manifest)) throw rewrittenError(place);
  throw new Error(`its ${found.count} documents are not the ${manifest.count} in its manifest`);
}

/** Reads an export from end to end and checks it against its manifest. A restore needs no index. */
export async function verify(
  series: Series,
  place: ExportLocation,
  { withIndex = true } = {},
): Promise<Manifest> {
  async function check(): Promise<Manifest> {
    const manifest = await place.manifest();
    await place.definition(manifest);
    if (withIndex) await place.checkIndex(manifest);
    const batches = readChecked(place, manifest);
    for await (const _ of tracked(series, `verify ${place.name}`, manifest.count, batches));
    return manifest;
  }
  return check().catch(
    explainFailure(
      `The export at ${place.location} fails its check`,
      'Nothing was dropped or restored. Replace it with a good copy or, if the archive still exists, move it away.',
    ),
  );
}
