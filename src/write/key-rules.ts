import type { Db } from 'mongodb';
import { isEqual } from '../mongo/bson.js';
import { isSameUuid } from '../mongo/database.js';
import { tolerate } from '../mongo/errors.js';
import type { Index } from '../mongo/indexes.js';
import { liveIn } from '../query/plan/layout.js';
import type { LoadedLayout } from '../query/run/layout.js';
import { listIndexes, toIndexSpec } from '../series/definition.js';
import type { Member } from '../series/members.js';

/** What is known about a layout's keys. */
export interface KeyRules {
  /** The unique indexes, besides that of `_id`. */
  unique: Index[];
  /** Those that the live collection does not enforce yet, as a writer made it in mid-swap. */
  lacking: Index[];
  idIndex: Index;
  /** No closed collection has an ObjectId above this one. It is looked up when first needed. */
  highestId?: Promise<string>;
}

async function uniqueIndexes(db: Db, members: Member[]): Promise<Index[]> {
  const listed = await Promise.all(
    members.map(({ name }) => listIndexes(db, name).catch(tolerate('NamespaceNotFound'))),
  );
  return listed
    .flatMap((indexes) => indexes ?? [])
    .filter(
      ({ key, unique, prepareUnique, clustered }) =>
        (unique || prepareUnique) &&
        !clustered &&
        Object.values(key).every((kind) => typeof kind === 'number'),
    )
    .map(toIndexSpec);
}

/** An index is listed while it is being built, when it refuses nothing. A hint fails until then. */
async function isBuilt(db: Db, { name }: Member, index: Index): Promise<boolean> {
  const find = { find: name, hint: index.name, batchSize: 0, singleBatch: true };
  return index.hidden === true || Boolean(await db.command(find).catch(tolerate('BadValue')));
}

export async function readKeyRules(db: Db, layout: LoadedLayout): Promise<KeyRules> {
  const { members, state, collation } = layout;
  const live = liveIn(layout);
  const archives = members.filter(({ role }) => role === 'archive');
  // The state names the last live collection by its UUID during a swap, and then until a mend is complete.
  const ancestors = archives.filter(
    ({ name, uuid }) => name === state.inherits || isSameUuid(state.live?.uuid, uuid),
  );
  const inherited = await uniqueIndexes(
    db,
    live || ancestors.length > 0 ? ancestors : archives.slice(-1),
  );
  const built = await Promise.all(inherited.map(async (index) => live && isBuilt(db, live, index)));
  const own = await uniqueIndexes(db, live ? [live] : []);
  const lacking = inherited.filter(
    ({ name }, position) => !built[position] || !own.some((index) => index.name === name),
  );
  const distinct = (indexes: Index[]): Index[] =>
    indexes.filter((index, at) => indexes.findIndex((other) => isEqual(other, index)) === at);
  return {
    unique: distinct([...own, ...lacking]),
    lacking: distinct(lacking),
    idIndex: { name: '_id_', key: { _id: 1 }, collation },
  };
}
