// The real daemon, on a fast clock, and told to look far more often than once a minute.
import { MongoClient } from 'mongodb';
import { parseConfig } from '../../dist/config/schema.js';
import { Daemon } from '../../dist/daemon/daemon.js';
import { fastClock } from './clock.js';

const { uri, clientOptions, series, ...time } = JSON.parse(process.argv[2]);
const log = (level) => (message, details) => process.send({ level, message, ...details });
const logger = { info: log('info'), warn: log('warn'), error: log('error') };
const db = new MongoClient(uri, { appName: 'daemon', ...clientOptions }).db();
const daemon = new Daemon(db, parseConfig({ collections: { events: series } }), {
  clock: fastClock(time),
  logger,
});
process.on('disconnect', () => process.exit());
await daemon.start();
setInterval(() => daemon.look(), time.dayMs / 3);
