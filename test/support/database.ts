import { afterEach } from '@jest/globals';
import { MongoClient } from 'mongodb';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { withDatabase } from '../../scripts/mongodb.js';
import { createRotator } from '../../src/index.js';

export const REPLICA_SET = process.env.REPLICA_SET_URI;
export const STANDALONE = process.env.STANDALONE_URI;
export const TOPOLOGIES = [
  ['a replica set', REPLICA_SET],
  ['a standalone server', STANDALONE],
];

const cleanups = [];
afterEach(async () => {
  while (cleanups.length > 0) await cleanups.pop()();
});

export function afterTest(cleanup) {
  cleanups.push(cleanup);
}

export function connect(uri, options = {}) {
  const client = new MongoClient(uri, options);
  afterTest(() => client.close());
  return client.db();
}

/** A database of its own for one test, with its address in `uri`. */
export function freshDatabase(server = REPLICA_SET, options = {}) {
  const uri = withDatabase(server, `test_${randomBytes(6).toString('hex')}`);
  const db = Object.assign(connect(uri, options), { uri });
  afterTest(() => db.dropDatabase());
  return db;
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'mongo-rotate-test-'));
  afterTest(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const utc = (text) => new Date(text.length > 10 ? `${text}Z` : text);

/** A rotator for `events` whose clock stands at `now`. */
export function rotatorAt(db, now, series = {}, options = {}) {
  return createRotator(
    db,
    { collections: { events: series } },
    { clock: () => utc(now), ...options },
  );
}

/** A rotator that keeps the collection `c` by `policy`, on the real clock. */
export const rotatorOf = (db, policy) => createRotator(db, { collections: { c: policy } });

/** Inserts one document for each time. */
export function insertTimes(db, name, ...times) {
  return db.collection(name).insertMany(times.map((time) => ({ time: utc(time) })));
}

/** Hand-made archives, each with one document in mid-month. */
export async function makeMonths(db, ...months) {
  for (const month of months)
    await insertTimes(db, `events-${month.replace('-', '')}`, `${month}-15`);
}

export function monthsOf(year, first, last) {
  return Array.from(
    { length: last - first + 1 },
    (_, offset) => `${year}-${String(first + offset).padStart(2, '0')}`,
  );
}

/** Every collection but the tool's permanent ones. */
export async function names(db) {
  const all = await db.listCollections({}, { nameOnly: true }).toArray();
  return all
    .map(({ name }) => name)
    .filter(
      (name) =>
        !/^system\.|^mongo_rotate\.(state|history|exports|imports|partials|manifests)$/.test(name),
    )
    .sort();
}

export async function counts(db) {
  const entries = (await names(db)).map(async (name) => [
    name,
    await db.collection(name).countDocuments(),
  ]);
  return Object.fromEntries(await Promise.all(entries));
}

export async function allDocuments(db, options = {}) {
  const found = (await names(db)).map((name) => db.collection(name).find({}, options).toArray());
  return (await Promise.all(found)).flat();
}

export async function definitionOf(db, name) {
  const [{ options }] = await db.listCollections({ name }).toArray();
  const indexes = await db.collection(name).indexes();
  const { validationLevel = 'strict', validationAction = 'error', ...others } = options;
  return {
    options: { validationLevel, validationAction, ...others },
    indexes: indexes.sort((a, b) => (a.name < b.name ? -1 : 1)),
  };
}

export const actions = (report) =>
  report.series.flatMap(({ steps }) => steps.map(({ action }) => action));

export const rotationsIn = (db) =>
  db.collection('mongo_rotate.history').countDocuments({ action: 'rotate' });

export const attention = (report) => report.series[0].attention;

export const keep = (periods, more = {}) => ({ retention: { periods, ...more } });

/** Keeps the TTL monitor still. The result lets it make one whole pass. */
export async function controlTtlMonitor(db) {
  const set = (parameters) => db.admin().command({ setParameter: 1, ...parameters });
  const passes = async () => (await db.admin().serverStatus()).metrics.ttl.passes;
  await set({ ttlMonitorEnabled: false });
  afterTest(() => set({ ttlMonitorEnabled: true }));
  return async function expire() {
    const before = await passes();
    await set({ ttlMonitorEnabled: true });
    await until(async () => (await passes()) > before + 1);
    await set({ ttlMonitorEnabled: false });
  };
}

export async function until(condition, patienceMs = 30_000) {
  for (const deadline = Date.now() + patienceMs; Date.now() < deadline; await sleep(10)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`Gave up waiting for ${condition}`);
}

/** Saves waiting for a dead process's lease and transaction to run out. */
export async function expireLeases(db) {
  await db.admin().command({ killAllSessions: [] });
  await db
    .collection('mongo_rotate.state')
    .updateMany({ claims: { $exists: true } }, { $set: { 'claims.$[].until': new Date(0) } });
}

/** Turns on the server's failCommand fail point until the test ends, or until the result is called. */
export async function failCommands(db, mode, data) {
  const set = (fields) => db.admin().command({ configureFailPoint: 'failCommand', ...fields });
  await set({ mode, data });
  const off = () => set({ mode: 'off' });
  afterTest(off);
  return off;
}
