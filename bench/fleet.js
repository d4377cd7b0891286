import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { median, OURS, timed } from './measure.js';

const TIMES = {
  midMonth: '2026-10-20T00:00:00Z',
  lastTick: '2026-10-31T23:58:00Z',
  boundary: '2026-11-01T00:00:00Z',
};
const DOCUMENTS = 100;
/** The driver's and this script's own. */
const UNCOUNTED = ['hello', 'isMaster', 'serverStatus'];

async function fill(db) {
  for (const [name, month] of [
    ['events-202609', 8],
    ['events', 9],
  ]) {
    const indexes = [{ key: { time: 1 } }];
    await db.collection(name).createIndexes(indexes);
    const at = (minute) => ({ time: new Date(Date.UTC(2026, month, 15, 0, minute)) });
    await db.collection(name).insertMany(Array.from({ length: DOCUMENTS }, (_, n) => at(n)));
  }
}

async function commandsSoFar(client) {
  const { metrics } = await client.db().admin().serverStatus();
  return Object.entries(metrics.commands)
    .filter(([name]) => !UNCOUNTED.includes(name))
    .reduce((sum, [, { total = 0 }]) => sum + total, 0);
}

/** Waits until a second passes without a command. */
async function quiet(client) {
  for (let before = -1; ; await sleep(1000)) {
    const commands = await commandsSoFar(client);
    if (commands === before) return commands;
    before = commands;
  }
}

/** One daemon over many databases, through a month's end. It needs Linux's /proc. */
export async function* fleet({ client, tenants, uriOf }) {
  if (process.platform !== 'linux') return;
  const databases = Array.from({ length: tenants }, (_, n) => client.db(`tenant_${n}`));
  await pLimit(4).map(databases, fill);
  const daemon = fork('bench/fleet-daemon.js', [uriOf(databases[0]), TIMES.midMonth], {
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  const [done, errors] = [{}, []];
  let port;
  createInterface(daemon.stderr).on('line', (line) => {
    const entry = line.startsWith('{') ? JSON.parse(line) : { level: 'error' };
    if (entry.level === 'error') errors.push(line);
    port ??= entry.port;
    done[entry.action] = (done[entry.action] ?? 0) + 1;
  });
  async function all(action, times = 1) {
    while (!(done[action] >= tenants * times)) {
      assert.deepEqual([daemon.exitCode, errors], [null, []]);
      await sleep(20);
    }
  }
  const secondsTo = async (time, action) =>
    (await timed(() => (daemon.send(time), all(action)))).ms / 1000;
  const scrape = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const row = (work, unit, value, limit) => ({
    work: `${tenants.toLocaleString('en-US')} tenants, ${work}`,
    unit,
    figures: { [OURS]: value },
    limit,
  });

  try {
    await all('fence');
    await quiet(client);
    const passes = [];
    // The median is free of the minute's own tick, and of a heartbeat.
    for (let round = 0; round < 3; round++) {
      await pLimit(4).map(databases, (db) =>
        db.collection('events').insertOne({ time: new Date(TIMES.midMonth) }),
      );
      const before = await quiet(client);
      daemon.send(TIMES.midMonth);
      passes.push((await quiet(client)) - before);
    }
    yield row('idle pass', 'commands a series', median(passes) / tenants, 4);
    await scrape();
    yield row('standbys ready', 's', await secondsTo(TIMES.lastTick, 'standby'), 120);
    yield row('all rotated', 's', await secondsTo(TIMES.boundary, 'rotate'), 120);
    await Promise.all([all('drop'), all('fence', 2)]);
    await quiet(client);
    await scrape();
    const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${daemon.pid}/status`, 'utf8'))[1];
    yield row('peak memory', 'MB', peak / 1024, 200);
    for (const db of databases)
      assert.equal(await db.collection('events-202610').countDocuments(), DOCUMENTS + 3);
  } finally {
    if (daemon.kill()) await once(daemon, 'exit');
  }
  await pLimit(4).map(databases, (db) => db.dropDatabase());
}
