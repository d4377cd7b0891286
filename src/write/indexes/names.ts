import type { Db, Document } from 'mongodb';
import { tolerate } from '../../mongo/errors.js';
import type { Index } from '../../mongo/indexes.js';
import { isStrict } from '../../mongo/server.js';
import { union } from '../../mongo/union.js';
import { mapConcurrently } from '../../query/run/concurrently.js';
import { listIndexes } from '../../series/definition.js';
import type { Member } from '../../series/members.js';

/**
 * The ids of the members that have all the named indexes, found with one command.
 * Not every server allows `$listCatalog`, so it only ever saves asking.
 */
async function knownToHave(db: Db, members: Member[], names: string[]): Promise<Set<string>> {
  if (members.length < 2 || isStrict(db)) return new Set();
  const hasAll = { $setIsSubset: [{ $literal: names }, '$md.indexes.spec.name'] };
  const { name, stages } = union(
    members.map(({ name, id }) => ({
      name,
      stages: [{ $listCatalog: {} }, { $replaceWith: { id, hasAll } }],
    })),
  );
  // There is a row for each shard.
  const pipeline = [...stages, { $group: { _id: '$id', hasAll: { $min: '$hasAll' } } }];
  const rows = await db
    .collection(name)
    .aggregate(pipeline, { batchSize: members.length + 1 })
    .toArray()
    .catch((): Document[] => []);
  return new Set(rows.filter((row) => row.hasAll).map(({ _id }) => _id as string));
}

/** For each member's id, those of `indexes` whose names it lacks. Applications ask this at every start. */
export async function readLacking(
  db: Db,
  members: Member[],
  indexes: Index[],
): Promise<Map<string, Index[]>> {
  const names = indexes.map(({ name }) => name);
  const complete = await knownToHave(db, members, names);
  const entries = await mapConcurrently(
    members,
    async ({ id, name }): Promise<[string, Index[]]> => {
      if (complete.has(id)) return [id, []];
      const stored = (await listIndexes(db, name).catch(tolerate('NamespaceNotFound'))) ?? [];
      return [id, indexes.filter((index) => !stored.some((one) => one.name === index.name))];
    },
  );
  return new Map(entries);
}
