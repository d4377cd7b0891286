// The real daemon, on a fast clock, and told to look far more often than once a minute.
import { MongoClient } from 'mongodb';
import { parseConfig } from '../../dist/config/schema.js';
import { Daemon } from '../../dist/daemon/daemon.js';
import { Clock } from '../../dist/maintain/clock.js';
import { sharedClock } from './clock.js';
import { strikeAt } from './strike.js';

// On a clock this fast, a second's stall is a jump of days, which would pause retention for good.
const { allowSteps } = Clock.prototype;
Clock.prototype.allowSteps = function () {
  allowSteps.call(this, Infinity);
};

const { uri, clientOptions, series, clockFile, dayMs } = JSON.parse(process.argv[2]);
const log = (level) => (message, details) => process.send({ level, message, ...details });
const logger = { info: log('info'), warn: log('warn'), error: log('error') };
const db = new MongoClient(uri, { appName: 'daemon', ...clientOptions }).db();
let onProgress;
process.on('message', (strike) => (onProgress = strikeAt(strike)));
const daemon = new Daemon(db, parseConfig({ collections: { events: series } }), {
  clock: sharedClock(clockFile),
  logger,
  onProgress: (progress) => onProgress?.(progress),
});
process.on('disconnect', () => process.exit());
await daemon.start();
setInterval(() => daemon.look(), dayMs / 3);
