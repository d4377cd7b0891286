import type { Range } from '../../calendar/period.js';
import type { Claim } from '../../catalog/claims.js';
import { modifyCollection } from '../../catalog/database.js';
import { fenceValidator, withoutFence } from '../../catalog/fence.js';
import { modifyPromptly } from '../../catalog/lock-wait.js';
import type { ListedCollection } from '../../catalog/members.js';
import type { Series } from '../../catalog/series.js';
import { hasDocuments } from '../../catalog/stats.js';

export async function unfence(
  series: Series,
  collection: ListedCollection,
  claim: Claim,
): Promise<void> {
  const { validator = {} } = withoutFence(collection.options);
  await modifyPromptly(series, collection, { validator });
  await claim.update({ $inc: { version: 1 } });
}

export async function fence(
  series: Series,
  archive: ListedCollection,
  range: Range,
  claim: Claim,
): Promise<string | undefined> {
  const { db, time } = series;
  const install = (verified: boolean): Promise<void> =>
    modifyCollection(db, archive, {
      validator: fenceValidator(archive.options, time, range, verified),
    });

  await install(false);
  if (await hasDocuments(db, archive.name, time.outside(range))) {
    await unfence(series, archive, claim);
    return 'taken off again, as a misplaced document has come in';
  }
  await claim.renew();
  await install(true);
  return undefined;
}
