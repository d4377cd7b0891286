import type { RecordStep, Request } from '../../../maintain/job.js';
import { findIndex, namedIndexes } from '../../../mongo/indexes.js';
import type { Definition } from '../../../series/definition.js';
import type { SeriesState } from '../../../series/state.js';
import type { Rules } from '../retention.js';

/*
 * After a rotation, a unique index no longer stops a plain writer from reusing an archived key.
 * So a series' first rotation needs a person's word for each such index.
 */

/** As it is, or will be once the series has been recorded as rotating. */
export function adoptionOf({ settings, adoption }: SeriesState): SeriesState['adoption'] {
  return adoption ?? (settings?.period ? undefined : { confirmed: [] });
}

interface Adoption {
  steps: RecordStep[];
  /** Why the live collection may not be rotated, and what to do about it. */
  obstacle?: string;
}

function describe(names: string[]): string {
  return `unique ${names.length > 1 ? 'indexes' : 'index'} ${names.join(', ')}`;
}

export function planAdoption(
  state: SeriesState,
  live: Definition,
  { config }: Rules,
  { confirmsUnique }: Request,
): Adoption {
  const earlier = adoptionOf(state)?.confirmed;
  if (!earlier) return { steps: [] };
  // Two documents with the same time belong to the same period.
  const weakened = live.indexes.filter(
    ({ unique, key, name }) =>
      unique && !Object.hasOwn(key, config.timeField) && !earlier.includes(name),
  );
  const listed = namedIndexes(config.indexes).map((index) => findIndex(weakened, index));
  const waiting = weakened.filter((index) => !confirmsUnique && !listed.includes(index));
  const confirmed = weakened.filter((index) => !waiting.includes(index)).map(({ name }) => name);

  const reason = `for plain writers, ${describe(confirmed)} will hold only within each period`;
  const step: RecordStep = {
    action: confirmsUnique ? 'confirm' : 'record',
    collection: config.name,
    reason,
    set: { adoption: { confirmed: [...earlier, ...confirmed] } },
  };
  const names = describe(waiting.map(({ name }) => name));
  const obstacle = `${names} would then hold only within each period, except for writes through rotatingCollection or the Mongoose plugin. Write through one of those if a key must never recur. Then confirm with "mongo-rotate rotate --yes", or list the index under "indexes" in the configuration.`;
  return { steps: confirmed.length > 0 ? [step] : [], ...(waiting.length > 0 && { obstacle }) };
}
