import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { hostName } from '../scripts/access-events.js';
import { command, execute, OURS, race, timed } from './measure.js';

const child = async (...args) =>
  (await execute(process.execPath, ['bench/child.js', ...args])).split(' ').map(Number);
const count = (number) => number.toLocaleString('en-US');

export async function* startUp({ db, uriOf }) {
  const host = hostName(1);
  const figures = await race(
    {
      [OURS]: () =>
        timed(async () =>
          Number(await command('count', JSON.stringify({ host }), '--uri', uriOf(db))),
        ),
      'bare driver script': () => timed(async () => (await child('count', uriOf(db), host))[0]),
    },
    { rounds: 11, warmUp: 1 },
  );
  yield {
    work: 'The count command, start to end',
    unit: 'ms',
    figures,
    limit: figures['bare driver script'] + 100,
  };
}

export async function* memory({ db: source, members, each, scratch, uriOf, freshBucket }) {
  const most = Math.min(5_000_000, each * members.length);
  const [streamed, peak] = await child('stream', uriOf(source), String(most));
  assert.equal(streamed, most);
  yield {
    work: `Memory to stream ${count(most)}`,
    unit: 'MB',
    figures: { [OURS]: peak },
    limit: 200,
  };

  const db = source.client.db('memory');
  for (const size of [100_000, most]) {
    await source
      .collection('one')
      .aggregate([{ $limit: size }, { $out: { db: db.databaseName, coll: 'events-202001' } }])
      .toArray();
    const stores = {
      '': { directory: mkdtempSync(join(scratch, 'memory-')) },
      ...(freshBucket && { ' to S3': { s3: (await freshBucket()).s3 } }),
    };
    for (const [where, exportTo] of Object.entries(stores)) {
      const [, megabytes] = await child('export', uriOf(db), JSON.stringify(exportTo));
      const work = `Memory to export ${count(size)}${where}`;
      yield { work, unit: 'MB', figures: { [OURS]: megabytes }, limit: 300 };
    }
    const filter = { host: hostName(1) };
    const matches = await db.collection('events-202001').countDocuments(filter);
    for (const [where, exportTo] of Object.entries(stores)) {
      const args = [exportTo, filter].map((value) => JSON.stringify(value));
      const [erased, megabytes] = await child('erase', uriOf(db), ...args);
      assert.equal(erased, matches);
      const work = `Memory to erase from an export of ${count(size)}${where.replace('to', 'in')}`;
      yield { work, unit: 'MB', figures: { [OURS]: megabytes }, limit: 300 };
    }
    await db.dropDatabase();
  }
}

/** Over two whole minutes, and so two ticks, once it has settled. It needs Linux's /proc. */
export async function* idle({ db, period, uriOf }) {
  if (process.platform !== 'linux') return;
  const daemon = ['dist/bin/mongo-rotate.js', 'run', '--period', period, '--http-port', '0'];
  const processes = Object.entries({
    [OURS]: [...daemon, '--uri', uriOf(db)],
    'bare driver script': ['bench/child.js', 'idle', uriOf(db)],
  }).map(([name, args]) => [name, spawn(process.execPath, args, { stdio: 'ignore' })]);
  const each = (measure) =>
    Object.fromEntries(processes.map(([name, { pid }]) => [name, measure(`/proc/${pid}`, name)]));
  const cpuMs = (folder) =>
    readdirSync(`${folder}/task`).reduce(
      (sum, thread) =>
        sum + parseInt(readFileSync(`${folder}/task/${thread}/schedstat`, 'utf8')) / 1e6,
      0,
    );
  try {
    await sleep(30_000);
    const before = each(cpuMs);
    await sleep(120_000);
    yield {
      work: 'Idle daemon, processor',
      unit: '% of a core',
      figures: each((folder, name) => (cpuMs(folder) - before[name]) / 1200),
    };
    yield {
      work: 'Idle daemon, memory',
      unit: 'MB',
      figures: each(
        (folder) => /VmRSS:\s*(\d+)/.exec(readFileSync(`${folder}/status`, 'utf8'))[1] / 1024,
      ),
      limit: 100,
    };
  } finally {
    for (const [, running] of processes) if (running.kill()) await once(running, 'exit');
  }
}
