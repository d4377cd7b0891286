import { BSON, Long, type ClientSession, type Document } from 'mongodb';
import { types } from 'node:util';
import { PLAIN_BSON } from '../../mongo/database.js';
import { RawValue } from '../../mongo/raw.js';
import { statsCommand, sumStats } from '../../series/stats.js';
import { inParts } from '../plan/bundles.js';
import { hintOn, type Target } from '../plan/targets.js';
import { onServer } from './aggregate.js';
import { fanOut, WIDTH } from './fan-out.js';
import { partialRows } from './partials.js';
import type { Query } from './query.js';
import type { Read } from './read.js';

const EXACT_BSON = {
  promoteValues: false,
  promoteLongs: false,
  useBigInt64: false,
  bsonRegExp: true,
  // Decoding a document would reorder field names that are numbers.
  fieldsAsRaw: { values: true },
};
const FAR_DATE = new RawValue(BSON.serialize({ n: Long.MAX_VALUE }).subarray(7, 15), 0x09);

/** A value that was read with `EXACT_BSON`, in a form that is sent as it came. */
function sendable(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sendable);
  if (types.isUint8Array(value)) return new RawValue(value);
  // A date beyond JavaScript's range is read as an invalid one, which would be sent as 1970.
  return types.isDate(value) && Number.isNaN(value.getTime()) ? FAR_DATE : value;
}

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

/** Runs a command that knows its collection only by name on each, and then checks the names. */
async function askEachByName<T>(
  query: Query,
  filter: Document,
  ask: (read: Read, target: Target, session: ClientSession) => Promise<T>,
): Promise<T[]> {
  const perBundle = await fanOut(query, filter, (read, targets) => ({
    bundles: inParts(targets, WIDTH),
    async ask(bundle) {
      const answers: T[] = [];
      for (const target of bundle)
        answers.push(await read.unguarded((session) => ask(read, target, session)));
      await read.confirmNames(bundle.map(({ member }) => member));
      return answers;
    },
  }));
  return perBundle.flat();
}

export async function estimatedDocumentCount(query: Query): Promise<number> {
  query.allowsSnapshot = false;
  const { db } = query.source;
  const counts = await askEachByName(query, {}, async (read, { member }, session) => {
    const options = { ...PLAIN_BSON, readPreference: read.readPreference, session };
    const command = (fields: Document): Document => read.command(member, fields);
    // The statistics are ten times slower than a count, but tell a shard's documents from its orphans.
    return read.layout.isSharded
      ? (await sumStats(db.runCursorCommand(command(statsCommand(member.name)), options))).documents
      : ((await db.command(command({ count: member.name }), options)).n as number);
  });
  return counts.reduce((sum, count) => sum + count, 0);
}

export async function distinct(query: Query, key: string, filter: Document): Promise<unknown[]> {
  // mongos refuses to run distinct at a snapshot.
  query.allowsSnapshot = !(await query.source.isSharded());
  const { hint } = query.options;
  const perCollection = await askEachByName(query, filter, async (read, target, session) => {
    const { member } = target;
    const command = read.command(member, {
      distinct: member.name,
      key,
      query: target.filter,
      hint: hintOn(member, hint),
    });
    const reply = await query.db.command(command, {
      ...query.driverOptions,
      ...EXACT_BSON,
      readPreference: read.readPreference,
      session,
    });
    return (reply.values as unknown[]).map(sendable);
  });
  // Only the server knows that 1 and 1.0 are one value, or "a" and "A" under a collation.
  const texts = new Set<string>();
  const others = new Map<string, unknown>();
  for (const values of perCollection) {
    for (const value of values) {
      if (typeof value === 'string') texts.add(value);
      else others.set(Buffer.from(BSON.serialize({ value })).toString('latin1'), value);
    }
  }
  const values: unknown[] = [];
  for await (const batch of onServer(
    query,
    [...texts, ...others.values()].map((value) => ({ value })),
    [{ $group: { _id: '$value' } }, { $sort: { _id: 1 } }],
  )) {
    for (const { _id } of batch) values.push(_id);
  }
  return values;
}
