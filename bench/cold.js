// Queries on periods that have left the database for S3.
import { createRotator, rotatingCollection } from 'mongo-rotate';
import assert from 'node:assert/strict';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { hostName } from '../scripts/access-events.js';
import { findTool } from '../scripts/mongodb.js';
import { startHttpRelay } from '../scripts/relay.js';
import { mc } from '../scripts/s3.js';
import { clock, INDEXES } from './dataset.js';
import { execute, OURS, race, timed } from './measure.js';

const DAY = 86_400_000;
const RESTORE = 'mongorestore, then the query';
const REPORT = [
  { $group: { _id: '$status', requests: { $sum: 1 }, bytes: { $sum: '$response_size' } } },
  { $sort: { _id: 1 } },
];
const count = (number) => number.toLocaleString('en-US');

/** Copies what each cursor gives to an archive of `db`, exports that to a new bucket, and drops it. */
export async function exportAll({ period, freshBucket }, db, cursorsByKey) {
  const bucket = await freshBucket();
  const events = { period, exportTo: { s3: bucket.s3 } };
  for (const [key, cursor] of cursorsByKey) {
    const archive = db.collection(`events-${key}`);
    await cursor.out({ db: db.databaseName, coll: archive.collectionName }).toArray();
    await archive.createIndexes(INDEXES);
    await createRotator(db, { collections: { events } }, { clock }).export(key);
    await archive.drop();
  }
  return bucket;
}

function reader(db, period, s3, options) {
  return rotatingCollection(db, 'events', {
    period,
    includeExports: true,
    exportTo: { s3 },
    ...options,
  });
}

/** The percentage of the objects under `Prefix` that the store sends for `query`, with its headers. */
async function shareFetched(db, period, { s3, admin }, Prefix, query) {
  const relay = await startHttpRelay(s3.endpoint);
  await query(reader(db, period, { ...s3, endpoint: relay.endpoint })).finally(relay.stop);
  let stored = 0;
  for (let page; !page || page.IsTruncated;) {
    const ContinuationToken = page?.NextContinuationToken;
    page = await admin.listObjectsV2({ Bucket: s3.bucket, Prefix, ContinuationToken });
    for (const { Size } of page.Contents) stored += Size;
  }
  return (100 * relay.received) / stored;
}

export async function* queriesOn(
  bucket,
  db,
  { db: source, members, period, each, scratch, uriOf },
) {
  const { name, key, start, end } = members[1];
  const events = reader(db, period, bucket.s3);
  const stem = `${db.databaseName}/events-${key}.`;

  // The rival has its files on local disk already, and builds no index.
  const dump = join(scratch, 'cold');
  mkdirSync(dump);
  for (const file of ['bson.gz', 'metadata.json.gz'])
    await mc(bucket.server, 'cp', `s3/${bucket.s3.bucket}/${stem}${file}`, dump);
  const restored = db.client.db('restored');
  const afterRestore = (query) => async () => {
    await restored.dropDatabase();
    return timed(async () => {
      const options = ['--uri', uriOf(restored), '--gzip', '--noIndexRestore', '--dir', dump];
      await execute(findTool('mongorestore'), options);
      return query(restored.collection(`events-${key}`));
    });
  };
  const versus = (query) =>
    race({ [OURS]: () => timed(() => query(events)), [RESTORE]: afterRestore(query) });

  const middle = start + Math.floor((end - start) / DAY / 2) * DAY;
  const day = { $gte: new Date(middle), $lt: new Date(middle + DAY) };
  const oneHost = (collection) =>
    collection
      .find({ host: hostName(7), time: day })
      .sort({ time: 1 })
      .toArray();
  assert.deepEqual(await oneHost(events), await oneHost(source.collection(name)));
  const work = `One host for one day, in an exported ${period} of ${count(each)}`;
  yield { work, unit: 'ms', figures: await versus(oneHost), target: { atLeast: 50 } };
  yield {
    work: `The same: share of its bytes fetched`,
    unit: '%',
    figures: { [OURS]: await shareFetched(db, period, bucket, stem, oneHost) },
    limit: 5,
  };

  const wanted = await source.collection(name).findOne({ time: day });
  const byId = async (collection) =>
    assert.deepEqual(await collection.find({ _id: wanted._id }).toArray(), [wanted]);
  yield {
    work: `One _id in ${members.length} exported ${period}s`,
    unit: 'ms',
    figures: await race({ [OURS]: () => timed(() => byId(events)) }, { rounds: 5 }),
  };
  yield {
    work: `The same: share of their bytes fetched`,
    unit: '%',
    figures: { [OURS]: await shareFetched(db, period, bucket, '', byId) },
    limit: 2,
  };

  const $match = { time: { $gte: new Date(start), $lt: new Date(end) } };
  const report = (collection) => collection.aggregate([{ $match }, ...REPORT]).toArray();
  const first = await versus(report);
  yield {
    work: `Grouped report over an exported ${period}`,
    unit: 'ms',
    figures: first,
    target: { atLeast: 4 },
  };
  const storing = reader(db, period, bucket.s3, { appendOnly: true });
  const answer = await report(storing);
  const again = await race(
    { [OURS]: () => timed(async () => assert.deepEqual(await report(storing), answer)) },
    { rounds: 9 },
  );
  yield {
    work: 'The same, repeated with appendOnly',
    unit: 'ms',
    figures: { ...again, 'the first time': first[OURS] },
    target: { atLeast: 20 },
  };
  await restored.dropDatabase();
  rmSync(dump, { recursive: true });
}

export async function* memoryOn({ s3 }, db, size, { uriOf }) {
  const queries = { report: 'group', stream: 'stream in time order' };
  for (const [query, what] of Object.entries(queries)) {
    const args = ['bench/child.js', 'query', uriOf(db), JSON.stringify({ query, s3 })];
    const [answer, peak] = (await execute(process.execPath, args)).split(' ').map(Number);
    assert.equal(answer, size);
    const work = `Memory to ${what} ${count(size)} from S3`;
    yield { work, unit: 'MB', figures: { [OURS]: peak }, limit: 300 };
  }
}

export async function* cold(context) {
  const { db: source, one, members, each, freshBucket } = context;
  if (!freshBucket) return;
  const db = source.client.db('cold');
  const archives = members.map(({ key, name }) => [key, source.collection(name).aggregate()]);
  yield* queriesOn(await exportAll(context, db, archives), db, context);
  await db.dropDatabase();

  const size = Math.min(5_000_000, each * members.length);
  const all = [['202001', one.aggregate([{ $limit: size }])]];
  yield* memoryOn(await exportAll({ ...context, period: 'month' }, db, all), db, size, context);
  await db.dropDatabase();
}
