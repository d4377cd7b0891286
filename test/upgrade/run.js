// The last release stores everything that it can, and the current code carries on from there.
import assert from 'node:assert/strict';
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startMongo, withDatabase } from '../../scripts/mongodb.js';
import { buildCommit, openBuild } from './release.js';

/** 0.1.0 */
const RELEASE = 'bf8d629';
const TODAY = new Date();
const BY_HOST = [{ $group: { _id: '$host', n: { $sum: 1 } } }, { $sort: { _id: 1 } }];
const PAGES = [{ time: 1 }, { time: -1 }, { _id: 1 }, { host: 1 }].map((sort) => ({
  sort,
  limit: 4,
}));

// The command has no clock option, so months are counted back from the real one.
const midMonth = (ago) => new Date(Date.UTC(TODAY.getUTCFullYear(), TODAY.getUTCMonth() - ago, 15));
const period = (ago) => midMonth(ago).toISOString().slice(0, 7).replace('-', '');
const archive = (ago) => `events-${period(ago)}`;
const jsonLine = (ago) => `${JSON.stringify({ time: midMonth(ago), host: 'json' })}\n`;
function logLine(ago) {
  const [, day, month, year] = midMonth(ago).toUTCString().split(' ');
  return `192.0.2.1 - - [${day}/${month}/${year}:10:00:00 +0000] "GET / HTTP/1.1" 200 5\n`;
}

const scratch = mkdtempSync(join(tmpdir(), 'mongo-rotate-upgrade-'));
const clients = [];

function folder(name) {
  mkdirSync(join(scratch, name));
  return join(scratch, name);
}

/** One build's ways into one database. */
function open(build, { uri, config, file }, options) {
  const client = new build.MongoClient(uri);
  clients.push(client);
  const db = client.db();
  return {
    db,
    rotator: build.createRotator(db, config, options),
    events: build.rotatingCollection(db, 'events'),
    command: (line) => build.command(`${line} --config "${file}"`, { MONGODB_URI: uri }),
    commandWithoutFile: (line) => build.command(line, { MONGODB_URI: uri }),
  };
}

async function remainingPages(events, options, after) {
  const { documents, next } = await events.page({}, { ...options, after });
  const rest = next ? await remainingPages(events, options, next) : [];
  return [...documents.map(({ _id }) => String(_id)), ...rest];
}

/** As of last month: 9 and 8 are held, 7 and 5 exported and dropped, 6 restored, and 1 is live. */
async function store(release, setting) {
  const { db, rotator, events, command } = open(release, setting, { clock: () => midMonth(1) });
  for (let ago = 9; ago >= 1; ago--) {
    const documents = ['a', 'a', 'b'].map((host) => ({ time: midMonth(ago), host }));
    const collection = db.collection(ago === 1 ? 'events' : archive(ago));
    await collection.insertMany(documents);
    await collection.createIndex({ host: 1, time: 1 });
  }
  await db.collection('events').createIndex({ key: 1 }, { unique: true, sparse: true });
  await rotator.hold(period(9), { reason: 'audit', until: midMonth(-12) });
  await rotator.hold(period(8));
  await rotator.runOnce();
  await rotator.restore(period(6));
  await rotator.export(period(3));
  await rotator.runOnce();
  writeFileSync(setting.log, logLine(2) + logLine(2));
  writeFileSync(setting.json, jsonLine(2) + jsonLine(1));
  await command(`import "${setting.log}" "${setting.json}"`);

  const byHost = await events.aggregate(BY_HOST).toArray();
  assert.ok(await db.collection('mongo_rotate.partials').findOne(), 'results are stored');
  const pages = [];
  for (const options of PAGES) {
    const { next } = await events.page({}, options);
    pages.push({ options, next, rest: await remainingPages(events, options, next) });
  }
  return { byHost, pages, history: await rotator.history() };
}

function checks(current, setting, stored) {
  const { db, rotator, events, command, commandWithoutFile } = open(current, setting);
  const status = async () => (await rotator.status()).series[0];
  const archives = async () =>
    (await status()).collections.filter(({ role }) => role === 'archive');
  const assertArchives = async (...months) =>
    assert.deepEqual(
      (await archives()).map(({ name }) => name),
      months.map(archive),
    );
  async function assertCount(count) {
    assert.equal(await events.countDocuments(), count);
    assert.equal(await db.collection('all').countDocuments(), count);
  }

  return {
    async 'reads and stored results are right before any pass'() {
      await assertCount(25);
      assert.deepEqual(await events.aggregate(BY_HOST).toArray(), stored.byHost);
      assert.equal(await commandWithoutFile('count'), '25\n');
    },
    async 'a new database of another name finds, verifies and restores the exports'() {
      const exportTo = {
        ...setting.config.collections.events.exportTo,
        sourceDatabase: db.databaseName,
      };
      const other = db.client.db(`${db.databaseName}-new`);
      const fresh = current.createRotator(other, { collections: { events: { exportTo } } });
      const { exports } = (await fresh.verify()).series[0];
      assert.deepEqual(
        exports.map(({ name }) => name),
        [7, 6, 5, 3].map(archive),
      );
      await fresh.restore(`${period(7)}..${period(3)}`);
      assert.equal(await current.rotatingCollection(other, 'events').countDocuments(), 12);
    },
    async 'exports are queried where they lie, and a restored one counts once'() {
      const all = current.rotatingCollection(db, 'events', { includeExports: true });
      assert.equal(await all.countDocuments(), 31);
      const time = { $gte: midMonth(7), $lte: midMonth(5) };
      const found = await all.find({ host: 'b', time }).sort({ time: -1 }).toArray();
      assert.deepEqual(
        found.map((document) => document.time),
        [5, 6, 7].map(midMonth),
      );
    },
    async 'page tokens carry on'() {
      for (const { options, next, rest } of stored.pages) {
        assert.equal(rest.length, 21);
        assert.deepEqual(await remainingPages(events, options, next), rest);
      }
    },
    async 'fences are trusted'() {
      await assertArchives(9, 8, 6, 4, 3, 2);
      assert.ok((await archives()).every(({ fenced }) => fenced));
      await assert.rejects(db.collection(archive(2)).insertOne({ time: TODAY }), { code: 121 });
    },
    async 'the first pass rotates and drops, with no confirmation, and spares what is held'() {
      const { series } = JSON.parse(await command('run --once --json'));
      assert.deepEqual(series[0].attention, []);
      await assertArchives(9, 8, 6, 3, 2, 1);
      await assertCount(22);
      assert.ok(
        await db.collection('events').indexExists('key_1'),
        'a unique index is no obstacle',
      );
      await command('check');
      await commandWithoutFile('status');
      assert.deepEqual((await rotator.runOnce()).series[0].steps, []);
    },
    async 'the view has been replaced by one that fails during a change'() {
      const cursor = db.collection('all').find({}, { batchSize: 1 });
      await cursor.next();
      await db.collection('events').insertOne({ time: new Date(), host: 'a' });
      await rotator.rotate({ force: true });
      await assert.rejects(cursor.toArray(), /Run it again/);
      await assertCount(23);
    },
    async 'the history is whole, and goes on'() {
      const history = (await rotator.history()).map((entry) => JSON.stringify(entry));
      assert.ok(stored.history.length > 10 && history.length > stored.history.length);
      for (const entry of stored.history) assert.ok(history.includes(JSON.stringify(entry)));
    },
    async 'files that were imported add only their new lines'() {
      const line = `import "${setting.log}" "${setting.json}"`;
      await command(line);
      await assertCount(23);
      appendFileSync(setting.log, logLine(2));
      await command(line);
      await assertCount(24);
    },
    async 'holds keep their terms, and block deletes unless a restore placed them'() {
      const holds = (await status()).holds.map(({ period, reason, until }) => [
        period,
        reason,
        until,
      ]);
      assert.deepEqual(holds.sort(), [
        [period(9), 'audit', midMonth(-12)],
        [period(8), undefined, undefined],
        [period(6), 'restored', undefined],
      ]);
      await assert.rejects(events.deleteMany({ time: midMonth(8) }), { code: 'HELD' });
      const { deletedCount } = await events.deleteMany({ time: midMonth(6), host: 'b' });
      assert.equal(deletedCount, 1);
    },
    async 'an unnamed hold stands beside a new one, and can be released'() {
      await rotator.hold(period(8), { name: 'new' });
      await rotator.release(period(8), { name: 'new' });
      await command(`release ${period(9)}`);
      await command('run --once');
      await assertArchives(8, 6, 3, 2, 1, 0);
    },
    async 'exports are restored'() {
      for (const ago of [7, 5, 4]) {
        await command(`restore ${period(ago)}`);
        const hosts = await events
          .find({ time: midMonth(ago) })
          .map(({ host }) => host)
          .toArray();
        assert.deepEqual(hosts.sort(), ['a', 'a', 'b']);
        assert.ok(await db.collection(archive(ago)).indexExists('host_1_time_1'));
      }
    },
    async 'an export that was made ahead serves the next routine drop'() {
      const next = open(current, setting, { clock: () => midMonth(-1) });
      assert.deepEqual((await next.rotator.runOnce()).series[0].attention, []);
      assert.equal(await events.countDocuments({ time: midMonth(3) }), 0);
      await next.rotator.restore(period(3));
      assert.equal(await events.countDocuments({ time: midMonth(3) }), 3);
    },
  };
}

const server = await startMongo('replset');
try {
  const release = await buildCommit(RELEASE, folder('release'));
  const current = await openBuild(process.cwd());
  const stores = { directory: folder('exports'), database: 'cold' };
  for (const [kind, place] of Object.entries(stores)) {
    const events = {
      retention: { periods: 3 },
      exportTo: { [kind]: place },
      indexes: [{ key: { host: 1, time: 1 } }],
      view: 'all',
      appendOnly: true,
    };
    const [file, log, json] = ['yaml', 'log', 'jsonl'].map((end) =>
      join(scratch, `${kind}.${end}`),
    );
    const setting = {
      uri: withDatabase(server.uri, kind),
      config: { collections: { events } },
      file,
      log,
      json,
    };
    writeFileSync(file, JSON.stringify(setting.config));
    const stored = await store(release, setting);
    // Each check builds on the one before.
    for (const [name, check] of Object.entries(checks(current, setting, stored))) {
      await check();
      console.log(`ok ${kind}: ${name}`);
    }
  }
} finally {
  await Promise.all(clients.map((client) => client.close()));
  await server.stop();
  rmSync(scratch, { recursive: true });
}
