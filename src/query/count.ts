import { BSON, type Document } from 'mongodb';
import { PLAIN_BSON } from '../catalog/database.js';
import { statsCommand, sumStats } from '../catalog/stats.js';
import { onServer } from './aggregate.js';

import { perTarget } from './fan-out.js';
import { partialRows } from './partials.js';
import type { Query } from './query.js';

export async function countDocuments(
  query: Query,
  filter: Document,
  skip: number,
  limit: number,
): Promise<number> {
  const each = limit === Infinity ? [] : [{ $limit: skip + limit }];
  const rows = await partialRows(query, { filter, each, group: { _id: null, n: { $sum: 1 } } });
  const total = rows.reduce((sum, row) => sum + Number(BSON.deserialize(row).n), 0);
  return Math.min(limit, Math.max(0, total - skip));
}

export async function estimatedDocumentCount(query: Query): Promise<number> {
  query.allowsSnapshot = false;
  const { readPreference } = query.driverOptions;
  // Unlike the count command, the statistics tell a shard's own documents from its orphans.
  const counts = await perTarget(query, {}, (read, { member }) =>
    read.unguarded(member, async (session) => {
      const command = read.command(member, statsCommand(member.name), 'local');
      const cursor = query.source.db.runCursorCommand(command, {
        ...PLAIN_BSON,
        readPreference,
        session,
      });
      return (await sumStats(cursor)).documents;
    }),
  );
  return counts.reduce((sum, count) => sum + count, 0);
}

export async function distinct(query: Query, key: string, filter: Document): Promise<unknown[]> {
  // mongos refuses to run distinct at a snapshot.
  query.allowsSnapshot = !(await query.source.isSharded());
  const perCollection = await perTarget(query, filter, async (read, target) => {
    const { member } = target;
    const command = read.command(member, {
      distinct: member.name,
      key,
      query: target.filter,
      hint: query.options.hint,
    });
    const exact = {
      promoteValues: false,
      promoteLongs: false,
      useBigInt64: false,
      bsonRegExp: true,
    };
    const reply = await read.unguarded(member, (session) =>
      query.db.command(command, { ...query.driverOptions, ...exact, session }),
    );
    return reply.values as unknown[];
  });
  // Only the server knows that 1 and 1.0 are one value, or "a" and "A" under a collation.
  const unlike = new Map(
    perCollection
      .flat()
      .map((value) => [BSON.EJSON.stringify([value], { relaxed: false }), { value }]),
  );
  const values: unknown[] = [];
  for await (const batch of onServer(
    query,
    [...unlike.values()],
    [{ $group: { _id: '$value' } }, { $sort: { _id: 1 } }],
  )) {
    for (const { _id } of batch) values.push(_id);
  }
  return values;
}
