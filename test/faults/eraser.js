// One erase, which tells its parent what it is doing.
import { createRotator } from 'mongo-rotate';
import { MongoClient } from 'mongodb';
import { fastClock } from './clock.js';

const { uri, series, filter, ...time } = JSON.parse(process.argv[2]);
// Under the daemons' name, its commands fail along with theirs.
const db = new MongoClient(uri, { appName: 'daemon' }).db();
const options = { clock: fastClock(time), onProgress: ({ task }) => process.send({ task }) };
process.on('disconnect', () => process.exit());
const result = await createRotator(db, { collections: { events: series } }, options)
  .erase(filter, { yes: true })
  .then(
    (report) => ({ erased: report.series[0].erased }),
    ({ code, message }) => ({ error: { code, message } }),
  );
process.send(result, () => process.exit());
