import type { Range } from '../../../model/period.js';
import type { ListedCollection } from '../../../mongo/collections.js';
import { modifyCollection } from '../../../mongo/database.js';
import { fenceValidator, withoutFence } from '../../../series/fence.js';
import type { Lease } from '../../../series/leases.js';
import { modifyPromptly } from '../../../series/lock-wait.js';
import type { Series } from '../../../series/series.js';
import { hasDocuments } from '../../../series/stats.js';

export async function unfence(
  series: Series,
  collection: ListedCollection,
  lease: Lease,
): Promise<void> {
  const { validator = {} } = withoutFence(collection.options);
  await modifyPromptly(series, collection, { validator });
  await lease.raiseVersion();
}

export async function fence(
  series: Series,
  archive: ListedCollection,
  range: Range,
  lease: Lease,
): Promise<string | undefined> {
  const { db, time } = series;
  const install = (verified: boolean): Promise<void> =>
    modifyCollection(db, archive, {
      validator: fenceValidator(archive.options, time, range, verified),
    });

  await install(false);
  if (await hasDocuments(db, archive.name, time.outside(range))) {
    await unfence(series, archive, lease);
    return 'taken off again, as a misplaced document has come in';
  }
  await lease.renew();
  await install(true);
  return undefined;
}
