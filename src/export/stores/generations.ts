import { RotateError } from '../../errors.js';
import { isEqual } from '../../mongo/bson.js';
import type { Manifest } from '../manifest.js';
import type { ExportLocation, Store } from './store.js';

/*
 * No store overwrites, and mongorestore names a collection after its file. So the next generation
 * of an export is written under another name, stands in while the export has no manifest of its
 * own, and is then copied to the export's name.
 */
const NEXT = '.next';

/** The export that a stored name belongs to. */
export function exportName(stored: string): string {
  return stored.endsWith(NEXT) ? stored.slice(0, -NEXT.length) : stored;
}

export function rewrittenError({ location }: ExportLocation, cause?: unknown): RotateError {
  const message = `The export at ${location} was rewritten meanwhile. Try again.`;
  return new RotateError('LAYOUT_CHANGED', message, { cause });
}

function withNext(own: ExportLocation, next: ExportLocation): ExportLocation {
  const holderOf = ({ collection }: Manifest): ExportLocation =>
    collection === next.name ? next : own;
  // The last try is for a copy that has been completed since the first.
  const manifest = (): Promise<Manifest> =>
    own.manifest().catch(() => next.manifest().catch(() => own.manifest()));

  /** For `.catch()`: what an erase has replaced is not damaged. */
  const unlessReplaced = (read: Manifest) => async (cause: unknown) => {
    const current = await manifest().catch(() => read);
    if (isEqual(current, read)) throw cause;
    throw rewrittenError(own, cause);
  };

  return {
    ...own,
    generations: { own, next },
    manifest,
    isTaken: async () => (await own.isTaken()) || next.isTaken(),
    definition: (read) => holderOf(read).definition(read).catch(unlessReplaced(read)),
    index: (read) => holderOf(read).index(read).catch(unlessReplaced(read)),
    checkIndex: (read) => holderOf(read).checkIndex(read).catch(unlessReplaced(read)),
    async *read(read) {
      try {
        yield* holderOf(read).read(read);
      } catch (error) {
        await unlessReplaced(read)(error);
      }
    },
    async remove(writer) {
      await next.remove(writer);
      await own.remove(writer);
    },
  };
}

/** The same store, in which each export is its current generation. */
export function withGenerations(store: Store): Store {
  const { names } = store;
  return {
    ...store,
    at: (name, period) => withNext(store.at(name, period), store.at(name + NEXT, period)),
    names: names && (async (recorded) => [...new Set((await names(recorded)).map(exportName))]),
  };
}
