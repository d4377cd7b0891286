// One erase, which may kill or suspend itself on the way.
import { createRotator } from 'mongo-rotate';
import { MongoClient } from 'mongodb';
import { sharedClock } from './clock.js';
import { strikeAt } from './strike.js';

const { uri, series, filter, strike, clockFile } = JSON.parse(process.argv[2]);
// Under the daemons' name, its commands fail along with theirs.
const db = new MongoClient(uri, { appName: 'daemon' }).db();
const options = { clock: sharedClock(clockFile), onProgress: strike && strikeAt(strike) };
process.on('disconnect', () => process.exit());
const result = await createRotator(db, { collections: { events: series } }, options)
  .erase(filter, { yes: true })
  .then(
    (report) => ({ erased: report.series[0].erased }),
    ({ code, message }) => ({ error: { code, message } }),
  );
process.send(result, () => process.exit());
