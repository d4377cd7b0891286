import { createRotator } from 'mongo-rotate';
import { hash } from 'node:crypto';
import { appendFileSync, mkdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { accessEvents, seededRandom } from '../scripts/access-events.js';
import { findTool } from '../scripts/mongodb.js';
import { mc } from '../scripts/s3.js';
import { clock, INDEXES } from './dataset.js';
import { command, execute, median, OURS, race, timed } from './measure.js';

const count = (number) => number.toLocaleString('en-US');

const dump = (uri, name, directory) =>
  execute(findTool('mongodump'), ['--uri', uri, '-c', name, '--gzip', '--out', directory]);

/** mongoexport has to be told the columns, which ours finds by itself. Both must print the same cells. */
export async function* printingCsv({ db, members, each, uriOf }) {
  const { name, start, end } = members[1];
  const range = ['--from', new Date(start).toISOString(), '--to', new Date(end).toISOString()];
  const fields = Object.keys(await db.collection(name).findOne()).join(',');
  const lines = (print) => async () => {
    const { ms, answer } = await timed(print);
    return {
      ms,
      answer: hash('sha256', answer.replace(/ObjectId\((\w+)\)/g, '$1').replaceAll(",'-", ',-')),
    };
  };
  const figures = await race({
    [OURS]: lines(() => command('find', ...range, '--format', 'csv', '--uri', uriOf(db))),
    mongoexport: lines(() =>
      execute(findTool('mongoexport'), [
        '--uri',
        uriOf(db),
        '-c',
        name,
        '--type=csv',
        '-f',
        fields,
      ]),
    ),
  });
  yield { work: `Print ${count(each)} as CSV`, unit: 'ms', figures, target: { atLeast: 1 } };
}

export async function* exporting({ db, members, period, each, scratch, uriOf }) {
  yield* printingCsv({ db, members, each, uriOf });
  const { name, key } = members[1];
  const directory = join(scratch, 'export');
  const sizes = {};
  const whole = [];
  const writing = (label, write) => async () => {
    rmSync(directory, { recursive: true, force: true });
    mkdirSync(directory);
    const ms = await write();
    const file = join(directory, db.databaseName, `${name}.bson.gz`);
    sizes[label] = statSync(file).size / 2 ** 20;
    return { ms, answer: gunzipSync(readFileSync(file)).length };
  };
  const figures = await race({
    [OURS]: writing(OURS, async () => {
      const began = performance.now();
      let written;
      const onProgress = ({ task }) => task.startsWith('verify') && (written ??= performance.now());
      await createRotator(
        db,
        { collections: { events: { period, exportTo: { directory } } } },
        { clock, onProgress },
      ).export(key);
      whole.push(performance.now() - began);
      return written - began;
    }),
    mongodump: writing(
      'mongodump',
      async () => (await timed(() => dump(uriOf(db), name, directory))).ms,
    ),
  });
  yield {
    work: `Export ${count(each)}, before read-back`,
    unit: 'ms',
    figures,
    target: { atLeast: 2 },
  };
  yield {
    work: `Export ${count(each)}, verified`,
    unit: 'ms',
    figures: { ...figures, [OURS]: median(whole) },
  };
  yield {
    work: `Export ${count(each)}, file`,
    unit: 'MB',
    figures: sizes,
    target: { atLeast: 1 / 1.2 },
  };
}

/** Only ours reads the objects back. Both must leave the same documents in the bucket. */
export async function* exportingToS3({ db, members, period, each, scratch, uriOf, freshBucket }) {
  if (!freshBucket) return;
  const { name, key } = members[1];
  const directory = join(scratch, 'export');
  const uploading = (upload) => async () => {
    const bucket = await freshBucket();
    const { ms } = await timed(() => upload(bucket));
    const Key = `${db.databaseName}/${name}.bson.gz`;
    const { Body } = await bucket.admin.getObject({ Bucket: bucket.s3.bucket, Key });
    rmSync(directory, { recursive: true, force: true });
    await db.collection('mongo_rotate.exports').deleteOne({ _id: name });
    return { ms, answer: gunzipSync(await Body.transformToByteArray()).length };
  };
  const figures = await race({
    [OURS]: uploading(({ s3 }) =>
      createRotator(
        db,
        { collections: { events: { period, exportTo: { s3 } } } },
        { clock },
      ).export(key),
    ),
    'mongodump and mc': uploading(async ({ s3, server }) => {
      await dump(uriOf(db), name, directory);
      await mc(server, 'cp', '--recursive', `${directory}/`, `s3/${s3.bucket}`);
    }),
  });
  yield {
    work: `Export ${count(each)} to S3, verified`,
    unit: 'ms',
    figures,
    target: { atLeast: 2 },
  };
}

function logLine({
  host,
  time,
  method,
  path,
  protocol,
  status,
  response_size,
  referrer,
  user_agent,
}) {
  const [, day, month, year, clockTime] = time.toUTCString().split(' ');
  return `${host} - - [${day}/${month}/${year}:${clockTime} +0000] "${method} ${path} ${protocol}" ${status} ${response_size} "${referrer}" "${user_agent}"\n`;
}

/** Both end with the same documents and a time index, built before or after as suits each. */
export async function* importing({ db: source, each, seed, scratch, uriOf }) {
  const db = source.client.db('import');
  const [json, log] = ['events.json', 'access.log'].map((name) => join(scratch, name));
  for (const batch of accessEvents(
    seededRandom(seed),
    Date.UTC(2026, 0),
    Date.UTC(2026, 1),
    each,
  )) {
    appendFileSync(
      json,
      batch
        .map((event) => `${JSON.stringify({ ...event, time: { $date: event.time } })}\n`)
        .join(''),
    );
    appendFileSync(log, batch.map(logLine).join(''));
  }
  const target = db.collection('events-202601');
  const loading = (load) => async () => {
    const { ms } = await timed(load);
    const answer = [
      await target.aggregate([{ $group: { _id: 0, sum: { $sum: '$response_size' } } }]).next(),
      (await target.indexes()).length,
    ];
    await db.dropDatabase();
    return { ms, answer };
  };
  const ours = (file) =>
    loading(() => command('import', file, '--write-concern', '1', '--uri', uriOf(db)));
  const theirs = (workers) =>
    loading(async () => {
      await execute(findTool('mongoimport'), [
        '--uri',
        uriOf(db),
        '-c',
        target.collectionName,
        '-j',
        workers,
        '--writeConcern',
        '1',
        json,
      ]);
      await target.createIndex({ time: 1 });
    });
  const times = await race({
    json: ours(json),
    log: ours(log),
    two: theirs('2'),
    four: theirs('4'),
  });
  const mongoimport = Math.min(times.two, times.four);
  yield {
    work: `Import ${count(each)} JSON lines`,
    unit: 'ms',
    figures: { [OURS]: times.json, mongoimport },
    target: { atLeast: 2 },
  };
  yield {
    work: `Import ${count(each)} log lines`,
    unit: 'ms',
    figures: { [OURS]: times.log, 'its JSON lines': times.json },
    target: { atLeast: 1 },
  };
}

export async function* refiling({ db: source, seed }) {
  const db = source.client.db('refile');
  const documents = [
    ...accessEvents(seededRandom(seed), Date.UTC(2025, 0), Date.UTC(2026, 0), 100_000),
  ].flat();
  const moving = (prepare, move) => async () => {
    const collection = db.collection('events-202601');
    await Promise.all(
      [collection, db.collection('events')].map((indexed) => indexed.createIndexes(INDEXES)),
    );
    await prepare(collection);
    const { ms } = await timed(() => move(collection));
    const { objects } = await db.stats();
    await db.dropDatabase();
    return { ms, answer: Math.round(objects / 1000) };
  };
  const insert = (collection) => collection.insertMany(documents);
  const figures = await race({
    [OURS]: moving(insert, () =>
      createRotator(db, { collections: { events: {} } }, { clock }).refile(),
    ),
    insertMany: moving(() => {}, insert),
  });
  yield { work: 'Refile 100,000 into 12 months', unit: 'ms', figures, target: { atLeast: 0.5 } };
}
