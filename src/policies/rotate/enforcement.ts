import { ALL_TIME } from '../../model/time-codec.js';
import { heldPeriods } from '../../series/holds.js';
import type { Series } from '../../series/series.js';
import { readState } from '../../series/state.js';
import { formatNumber } from '../../text.js';
import type { Enforcement } from '../unenforced.js';

/** This many late documents may wait in the live collection for the rotation. */
export const FEW_LATE = 1000;

export function enforcement({ db, name, config, calendar, time }: Series): Enforcement {
  const few = Math.min(FEW_LATE, config.refileLimit);
  return {
    async findOverdue({ now, cutoff }, hasOver) {
      const held = heldPeriods(calendar, await readState({ db, name }), now);
      const unheld = time.outside(...held, { start: cutoff, end: ALL_TIME.end });
      if (!(await hasOver(few, cutoff, unheld))) return undefined;
      return `"${name}" has over ${formatNumber(few)} documents past retention, which stay until it is rotated. To delete them now, run "mongo-rotate rotate --force", then "refile" and "prune".`;
    },
  };
}
