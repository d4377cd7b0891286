import { includes } from '../model/period.js';
import { isObjectId } from '../model/time-codec.js';
import type { Index } from '../mongo/indexes.js';
import { liveIn } from '../query/plan/layout.js';
import { targetsOf } from '../query/plan/targets.js';
import type { LoadedLayout } from '../query/run/layout.js';
import type { WriteCall } from './call.js';
import { isLeftOut, keysOf } from './index-keys.js';
import type { NewDocument } from './new-document.js';
import type { KeyRules } from './key-rules.js';

/** An index, and the new documents whose keys in it must be looked for in every period. */
export type LookUp = [Index, NewDocument[]];

/** As hexadecimal, it sorts after every ObjectId. */
const UNKNOWN = 'z';

async function readHighestId(call: WriteCall): Promise<string> {
  const filter = { _id: { $type: 'objectId' } };
  const spec = { filter, sort: new Map([['_id', -1 as const]]), limit: 1, projection: { _id: 1 } };
  for await (const { documents } of call.find(spec)) return String(documents[0]!._id);
  return '';
}

/** Whether no refile takes a document with this time out of the live collection. */
function staysLive({ shape: { time, calendar } }: LoadedLayout, value: unknown): boolean {
  return includes(calendar.at(Date.now()), time.instantOf(value));
}

/** Leaves out the ObjectIds that are above all those of the closed collections. */
async function withoutFreshIds(
  call: WriteCall,
  layout: LoadedLayout,
  rules: KeyRules,
  batch: NewDocument[],
  given: NewDocument[],
): Promise<NewDocument[]> {
  if (!rules.highestId && !given.some(({ storedId }) => isObjectId(storedId))) return given;
  const known = (rules.highestId ??= readHighestId(call).catch(() => UNKNOWN));
  // A refile may take these to an archive, with no rotation to make us look again.
  const leaving = batch
    .filter(
      ({ id, document }) =>
        isObjectId(id) && !staysLive(layout, layout.shape.time.valueIn(document)),
    )
    .map(({ id }) => String(id));
  if (leaving.length > 0)
    rules.highestId = known.then((highest) => [highest, ...leaving].sort().at(-1)!);
  const highest = await known;
  return given.filter(({ storedId }) => !isObjectId(storedId) || storedId.toHexString() <= highest);
}

/** The keys that the live collection's own indexes cannot judge. For most inserts there are none. */
export async function lookUpsFor(
  call: WriteCall,
  layout: LoadedLayout,
  rules: KeyRules,
  batch: NewDocument[],
): Promise<LookUp[]> {
  const { time } = layout.shape;
  // Only a UUID shows that the layout, and what follows from it, still holds.
  const isGuarded = Boolean(call.uuidOf(liveIn(layout))) && call.isAcknowledged;
  // The server refuses an array as an `_id`, and makes one that is missing.
  const given = batch.filter(
    (one) => !one.hasNewId && one.storedId !== undefined && !Array.isArray(one.storedId),
  );
  const doubtful =
    isGuarded && !call.transaction
      ? await withoutFreshIds(call, layout, rules, batch, given)
      : given;

  function needsLook(index: Index, { fields }: NewDocument): boolean {
    if (isLeftOut(fields, index) || keysOf(fields, index).length === 0) return false;
    const value = time.valueIn(fields);
    const isDatedLive = isGuarded && time.path in index.key && staysLive(layout, value);
    return !isDatedLive || targetsOf(layout, { [time.path]: value }).length > 1;
  }
  const lookUps = rules.unique.map((index): LookUp => [
    index,
    batch.filter((one) => needsLook(index, one)),
  ]);
  return [[rules.idIndex, doubtful] as LookUp, ...lookUps].filter(([, some]) => some.length > 0);
}
