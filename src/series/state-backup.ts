import type { Collection, Db } from 'mongodb';
import { Naming } from '../model/naming.js';
import { listCollections } from '../mongo/collections.js';
import { tolerate } from '../mongo/errors.js';
import { TRUSTED_FENCE } from './fence.js';
import type { SeriesId } from './series.js';
import { checkFormat, readState, STATE_FORMAT, states, type SeriesState } from './state.js';

/*
 * The state has the holds and the confirmed policy, so losing it must not go unnoticed. The
 * history keeps a copy of those fields, and a copy that is newer than the state gives the loss away.
 */
export const HISTORY = 'mongo_rotate.history';

const COPIED = {
  revision: 1,
  historyLength: 1,
  holds: 1,
  settings: 1,
  view: 1,
  suspendedTtl: 1,
  adoption: 1,
};
type Copy = Pick<SeriesState, keyof typeof COPIED>;

const writeConcern = { w: 1 };

function backups(db: Db): Collection<{ _id: string; format: number; state: Copy }> {
  return db.collection(HISTORY, { writeConcern });
}

/** `counters` are raised in the same update. Returns what was copied. */
export async function backUpState(
  series: SeriesId,
  counters: Pick<SeriesState, 'historyLength'> = {},
): Promise<Copy> {
  const state = await states(series.db).findOneAndUpdate(
    { _id: series.name },
    { $inc: { revision: 1, ...counters } },
    { returnDocument: 'after', projection: { _id: 0, ...COPIED }, writeConcern },
  );
  if (!state) return {};
  await backups(series.db)
    .replaceOne(
      { _id: series.name, 'state.revision': { $lt: state.revision } },
      { format: STATE_FORMAT, state },
      { upsert: true },
    )
    // A newer copy is there already.
    .catch(tolerate('DuplicateKey'));
  return state;
}

const LOST = 'its state was dropped, or replaced by an older copy';
const HOLDS_UNKNOWN = `${LOST}, so holds may be missing; place them again`;

/** Without a copy, the history's own numbers and the fences show that there once was more. */
async function lossWithoutBackup({
  db,
  name,
  naming = new Naming(name),
}: SeriesId & { naming?: Naming }): Promise<Partial<SeriesState> | undefined> {
  const last = await db.collection(HISTORY).findOne({ series: name }, { sort: { number: -1 } });
  const { historyLength = 0, settings, paused } = await readState({ db, name });
  if (last?.number > historyLength) return { historyLength: last!.number, paused: HOLDS_UNKNOWN };
  if (settings || paused) return undefined;
  const fenced = await listCollections(db, { ...naming.filter, ...TRUSTED_FENCE });
  // Another process may have recorded its settings and fenced since the state was read.
  return fenced.length > 0 && !(await readState({ db, name })).settings
    ? { paused: HOLDS_UNKNOWN }
    : undefined;
}

/** `repairs` are the fields that a lost state needs. */
async function inspectState(
  series: SeriesId,
): Promise<{ state: SeriesState; repairs?: Partial<SeriesState> }> {
  const [backup, first] = await Promise.all([
    backups(series.db).findOne({ _id: series.name }),
    readState(series),
  ]);
  if (!backup) return { state: first, repairs: await lossWithoutBackup(series) };
  checkFormat(`The copy of the state of "${series.name}"`, backup.format, STATE_FORMAT);
  const isBehind = ({ revision = 0 }: SeriesState): boolean => revision < backup.state.revision!;
  // The copy may only have been made between the two reads.
  const state = isBehind(first) ? await readState(series) : first;
  if (!isBehind(state)) return { state };
  const paused = `${LOST}; its holds and settings have been put back from the history`;
  return { state, repairs: { holds: [], ...backup.state, paused } };
}

/** The state as it will be once any loss has been repaired. It changes nothing. */
export async function readRepairedState(series: SeriesId): Promise<SeriesState> {
  const { state, repairs } = await inspectState(series);
  return repairs ? { ...state, ...repairs, live: undefined } : state;
}

/** Call it before changing the state. Returns why retention is now paused, if there was a loss. */
export async function repairState(series: SeriesId): Promise<string | undefined> {
  const { state, repairs } = await inspectState(series);
  if (!repairs) return undefined;
  const { modifiedCount } = await states(series.db).updateOne(
    { _id: series.name, revision: state.revision ?? { $exists: false } },
    // An old record of the live period would cause a rotation in mid-period, and an old count of
    // edits would make old stored results look current.
    { $set: { ...repairs, edits: Date.now() }, $unset: { live: true } },
  );
  return modifiedCount > 0 ? repairs.paused : undefined;
}
