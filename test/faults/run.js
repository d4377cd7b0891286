// Two daemons behind a link of changing speed, on a replica set or a cluster, under writers, readers and random faults.
import { createRotator } from 'mongo-rotate';
import { BSON } from 'mongodb';
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { splitDocuments } from '../../dist/mongo/raw.js';
import { seededRandom } from '../../scripts/access-events.js';
import { startRelay } from '../../scripts/relay.js';
import { startApplication } from './application.js';
import { startClock } from './clock.js';
import { startCluster, startReplicaSet } from './deployments.js';
import { startErasures } from './erasures.js';
import { faultsFor } from './faults.js';
import { keepPace } from './pace.js';
import { startStore } from './store.js';

const text = (value) => ({ type: 'string', default: value });
const { values } = parseArgs({
  options: {
    seed: text('1'),
    rotations: text('40'),
    minutes: text('10'),
    // The mean number of seconds between faults.
    gap: text('5'),
    sharded: { type: 'boolean' },
  },
});
const WINDOW_DAYS = 12;
const DAY_MS = values.sharded ? 3000 : 700;
const SLOW_ROTATION_EVERY = Math.min(100, values.rotations / 4);
/** What a call other than an insert may get when a rotation comes in its middle. */
const DOCUMENTED_ERRORS = Object.values({ QueryPlanKilled: 175, NamespaceNotFound: 26 });
/** The fail point's error. An erase gives only its name, as a message may quote personal data. */
const INJECTED = /failCommand|of the erase \(UnknownError\)/;
/** The first export comes once the window has filled. */
const EXPORT_PATIENCE_MS = 300_000;
const EXPORT_FILE = /\bevents-\d{8}(-p\d+)?\.(bson\.gz|metadata\.json\.gz|blocks|manifest\.json)$/;
const random = seededRandom(Number(values.seed));
const pickWith = (source) => (items) => items[Math.floor(source() * items.length)];
const count = (counts, key) => (counts[key] = (counts[key] ?? 0) + 1);

function noteError(seen, { code, message }) {
  if (INJECTED.test(message)) return count(seen.daemonErrors, 'INJECTED');
  const isOwn = ['FAILED', 'EXPORT', 'CONFIG', 'USAGE'].includes(code);
  count(seen.daemonErrors, isOwn ? message.replace(/\d{3,}/g, 'N').slice(0, 140) : code);
}

function startDaemon(settings, seen) {
  const start = () =>
    fork('test/faults/daemon.js', [JSON.stringify(settings)]).on(
      'message',
      ({ level, message, action, code }) => {
        if (action) count(seen.steps, action);
        if (level === 'error') noteError(seen, { code, message });
      },
    );
  let child = start();
  const kill = () =>
    child.kill('SIGKILL') ||
    child.signalCode === 'SIGKILL' ||
    assert.fail('A daemon had ended by itself');
  return {
    kill,
    restart: () => kill() && (child = start()),
    dieAt(when) {
      child.send({ ...when, signal: 'SIGKILL' });
      return once(child, 'exit', { signal: AbortSignal.timeout(EXPORT_PATIENCE_MS) });
    },
    async suspend(ms) {
      child.kill('SIGSTOP');
      await sleep(ms);
      child.kill('SIGCONT');
    },
  };
}

/** Now and then, slows the link until a rotation has got across it. Counts those, by round trip. */
async function varyLink(relay, seen, pick, signal) {
  const rotations = () => seen.steps.rotate ?? 0;
  while (!signal.aborted) {
    const fast = rotations();
    while (!signal.aborted && rotations() < fast + SLOW_ROTATION_EVERY) await sleep(50);
    relay.roundTripMs = pick([5, 20, 50, 120, 200]);
    // The first to end may have been nearly done already.
    const before = rotations();
    while (!signal.aborted && rotations() < before + 2) await sleep(50);
    if (!signal.aborted) count(seen.slowRotations, `${relay.roundTripMs} ms`);
    relay.roundTripMs = 0;
  }
}

/** Every copy of every document, in the database and in the exports. */
async function copiesOf(db, names, store) {
  const stored = (
    await Promise.all(names.map((name) => db.collection(name).find().toArray()))
  ).flat();
  const exported = [];
  for (const key of (await store.keys()).filter((key) => key.endsWith('.bson.gz'))) {
    const { documents } = splitDocuments(gunzipSync(await store.read(key)));
    exported.push(...documents.map((bytes) => BSON.deserialize(bytes)));
  }
  const copies = {};
  const marks = {};
  for (const document of [...stored, ...exported]) {
    count(copies, document.n);
    for (const mark of document.marks ?? []) count(marks, `${mark} on ${document.n}`);
  }
  return { copies, marks, exported };
}

async function judge(db, tally, erasures, { cutoff, attention }, store, seen) {
  const names = (await db.listCollections().toArray())
    .map(({ name }) => name)
    .filter((name) => !/^mongo_rotate\.(state|history|exports)$/.test(name));
  const { copies, marks, exported } = await copiesOf(db, names, store);
  const [{ options }] = await db.listCollections({ name: 'events' }).toArray();
  const indexes = await db.collection('events').indexes();
  const isTyped = (error) =>
    error.retryable ||
    /^Mongo(Network|ServerSelection|PoolCleared)|^PoolCleared/.test(error.name) ||
    error.hasErrorLabel?.('RetryableWriteError') ||
    [91, 189, 10107, 11602, 13435, 13436].includes(error.code);
  return {
    'every acknowledged write is there': [...tally.acknowledged, ...erasures.kept].filter(
      ({ n }) => !copies[n],
    ),
    'no erased document is there': erasures.erased.filter(({ n }) => copies[n]),
    'every erase was finished by repeating it': erasures.unfinished,
    'an erase was killed in mid-rewrite': erasures.killed > 0 ? [] : [0],
    'the store has no draft, second generation or unfinished upload': [
      ...(await store.keys()).filter((key) => !EXPORT_FILE.test(key)),
      ...(await store.uploads()),
    ],
    'no write is there twice': Object.entries(copies).filter(([, number]) => number > 1),
    'every acknowledged update is there': tally.edits.filter(
      ({ n, mark }) => !marks[`${mark} on ${n}`],
    ),
    'no update was applied twice': Object.entries(marks).filter(([, number]) => number > 1),
    'writes through the helper found their documents, and kept keys unique': tally.wrongWrites,
    'there were updates through the helper': tally.edits.length > 0 ? [] : [0],
    'the daemons exported and dropped archives':
      seen.steps.drop > 0 && exported.length > 0 ? [] : [0],
    'nothing inside the window was dropped': exported.filter(({ time }) => time >= cutoff),
    'no read was silently wrong': tally.wrong,
    'no plain insert was refused, and the helper failed only for a failover or retryably': [
      ...tally.readErrors,
      ...tally.writeErrors.filter(({ kind }) => kind === 'insert' || kind.startsWith('helper')),
    ]
      .filter((error) => !isTyped(error))
      .map(({ message }) => message),
    'other calls failed only for a failover, or as the manual says': tally.writeErrors
      .filter((error) => !isTyped(error) && !DOCUMENTED_ERRORS.includes(error.code))
      .map(({ kind, codeName, message }) => `${kind} ${codeName}: ${message}`),
    'there is one archive a period, and no helper collection': names.filter(
      (name) => !/^events(-\d{8}|-unfiled)?$/.test(name),
    ),
    'the daemons had no error of their own': Object.keys(seen.daemonErrors).filter(
      (error) => !/^[A-Z_]+$/.test(error),
    ),
    'the live collection is complete': [
      !options.validator && 'validator',
      !indexes.some(({ name, unique }) => name === 'n_1' && unique) && 'n_1',
      !indexes.some(({ name }) => name === 'time_1') && 'time_1',
      ...attention,
    ].filter(Boolean),
  };
}

const set = await (values.sharded ? startCluster() : startReplicaSet());
const relay = await startRelay();
const store = await startStore();
const fastClock = startClock(DAY_MS);
const clock = fastClock.now;
const daemons = [];
const pacing = new AbortController();
try {
  await set.db.createCollection('events', { validator: { n: { $type: 'number' } } });
  await set.db
    .collection('events')
    .createIndexes([{ key: { time: 1 } }, { key: { n: 1 }, unique: true }]);
  if (values.sharded)
    await set.admin.command({ shardCollection: 'logs.events', key: { n: 'hashed' } });
  const time = { clockFile: fastClock.file, dayMs: DAY_MS };
  const series = {
    period: 'day',
    retention: { periods: WINDOW_DAYS, pauseAbove: false },
    exportTo: store.exportTo,
  };
  // The unique index makes the first rotation wait for this.
  await createRotator(set.db, { collections: { events: series } }, { clock }).rotate({ yes: true });
  void keepPace(fastClock, set.db, WINDOW_DAYS, pacing.signal);
  const seen = { steps: {}, daemonErrors: {}, faults: {}, slowRotations: {} };
  daemons.push(
    ...[1, 2].map(() =>
      startDaemon(
        { uri: set.uris.daemon, clientOptions: relay.clientOptions, series, ...time },
        seen,
      ),
    ),
  );
  const stopApplication = startApplication({
    uri: set.uris.application,
    members: values.sharded ? undefined : 3,
    clock,
    windowDays: WINDOW_DAYS,
    pick: pickWith(seededRandom(Number(values.seed) + 1)),
  });

  const stopErasures = startErasures({
    db: set.db,
    settings: { uri: set.uris.daemon, series, ...time },
    clock,
    pick: pickWith(seededRandom(Number(values.seed) + 3)),
    noteError: (error) => noteError(seen, error),
  });

  const ending = new AbortController();
  const link = varyLink(
    relay,
    seen,
    pickWith(seededRandom(Number(values.seed) + 2)),
    ending.signal,
  );
  const faults = Object.entries(faultsFor({ set, daemons, pick: pickWith(random) }));
  const deadline = Date.now() + values.minutes * 60_000;
  // In rounds, so that even a short run has each kind of fault.
  for (
    let round = [];
    Date.now() < deadline &&
    (round.length > 0 || (seen.steps.rotate ?? 0) < Number(values.rotations));
  ) {
    if (round.length === 0) round = [...faults];
    await sleep(values.gap * (400 + random() * 1200));
    const [[name, inflict]] = round.splice(Math.floor(random() * round.length), 1);
    console.log(`${seen.steps.rotate ?? 0} rotations, ${seen.steps.drop ?? 0} drops: ${name}`);
    count(seen.faults, name);
    await inflict();
  }
  ending.abort();
  await link;
  await sleep(3000);
  const [tally, erasures] = await Promise.all([stopApplication(), stopErasures()]);
  for (const daemon of daemons.splice(0)) daemon.kill();

  // One more pass, at noon, clears up behind the daemons that were just killed.
  const noon = new Date(clock().setUTCHours(36, 0, 0, 0));
  const rotator = createRotator(set.db, { collections: { events: series } }, { clock: () => noon });
  const [last] = (await rotator.runOnce()).series;
  const findings = {
    ...(await judge(set.db, tally, erasures, last, store, seen)),
    'every export passes its check': await rotator.verify().then(
      () => [],
      ({ message }) => [message],
    ),
    'there were as many rotations as asked for':
      seen.steps.rotate >= Number(values.rotations) ? [] : [seen.steps.rotate],
  };
  console.log({
    seed: values.seed,
    ...seen,
    acknowledged: tally.acknowledged.length,
    writes: tally.writes,
    writeErrors: tally.writeErrors.reduce(
      (all, { kind, codeName, name }) => (count(all, `${kind} ${codeName ?? name}`), all),
      {},
    ),
    erases: {
      finished: erasures.finished,
      killed: erasures.killed,
      suspended: erasures.suspended,
      documents: erasures.erased.length,
    },
    reads: tally.reads,
    readErrors: tally.readErrors.length,
  });
  const failed = Object.entries(findings).filter(([, exceptions]) => exceptions.length > 0);
  for (const [claim, exceptions] of failed)
    console.log(`NOT TRUE: ${claim} (${exceptions.length})`, exceptions.slice(0, 10));
  console.log(
    `faults: ${Object.keys(findings).length - failed.length} passed, ${failed.length} failed`,
  );
  process.exitCode = failed.length > 0 ? 1 : 0;
} finally {
  for (const daemon of daemons) daemon.kill();
  pacing.abort();
  relay.stop();
  await set.stop();
  await store.stop();
  fastClock.stop();
}
process.exit();
