// The rotator's methods and the commands, on a series where nothing is due.
import { createRotator } from 'mongo-rotate';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findTool } from '../scripts/mongodb.js';
import { command, execute, OURS, race, timed } from './measure.js';
import { KEYED_INDEXES, links, ordersOf, tenantName } from './orders.js';

const BARE = 'bare driver script';
const timing = (work) => () => timed(async () => void (await work()));

function methodsOf(rotator, period) {
  return {
    runOnce: () => rotator.runOnce(),
    rotate: () => rotator.rotate(),
    prune: () => rotator.prune(),
    refile: () => rotator.refile(),
    plan: () => rotator.plan(),
    status: () => rotator.status(),
    check: () => rotator.check(),
    history: () => rotator.history(),
    'hold and release': () => rotator.hold(period).then(() => rotator.release(period)),
  };
}

const FILTER = JSON.stringify({ tenant: tenantName(1) });
const COMMANDS = [
  ['run', '--once'],
  ...['rotate', 'prune', 'refile', 'plan', 'status', 'check', 'history'].map((name) => [name]),
  ['find', FILTER, '--sort=-time', '--limit', '20'],
  ['aggregate', `[{$match: ${FILTER}}, {$sortByCount: "$state"}]`],
  ['tail'],
];

/** One period is exported, and then read back, restored and erased from. */
async function* withExport({ scratch, uriOf }, source, { name, key }, period, each) {
  const db = source.client.db('restoring');
  const directory = mkdtempSync(join(scratch, 'restoring-'));
  const series = { period, exportTo: { directory } };
  const rotator = createRotator(db, { collections: { events: series } });
  await source
    .collection(name)
    .aggregate([{ $out: { db: db.databaseName, coll: name } }])
    .toArray();
  await db.collection(name).createIndexes(KEYED_INDEXES);
  await rotator.export(key);
  const restoring = (restore) => async () => {
    await db.dropCollection(name);
    const { ms } = await timed(restore);
    return { ms, answer: await db.collection(name).countDocuments() };
  };
  const file = join(directory, db.databaseName, `${name}.bson.gz`);
  const options = ['--uri', uriOf(db), '--gzip', '-d', db.databaseName, '-c', name];
  const documents = each.toLocaleString('en-US');
  const verified = await race({ [OURS]: timing(() => rotator.verify(key)) });
  yield { work: `verify ${documents}`, unit: 'ms', figures: verified };
  const restored = await race({
    [OURS]: restoring(() => rotator.restore(key)),
    mongorestore: restoring(() => execute(findTool('mongorestore'), [...options, file])),
  });
  yield { work: `restore ${documents}`, unit: 'ms', figures: restored };
  await rotator.release(key);
  await db.dropCollection(name);
  const erase = (round) => rotator.erase({ tenant: tenantName(round) }, { yes: true });
  const erased = await race({ [OURS]: (round) => timing(() => erase(round))() });
  yield { work: `erase a tenant from an export of ${documents}`, unit: 'ms', figures: erased };
  await db.dropDatabase();
}

export async function* commands(context) {
  const { db, members, each } = await ordersOf(context);
  const { period } = context.size;
  const config = { collections: { events: { period, indexes: KEYED_INDEXES } } };
  for await (const [suffix, linked] of links(context, db)) {
    const methods = methodsOf(createRotator(linked, config), members[0].key);
    for (const [name, call] of Object.entries(methods)) {
      const figures = await race({ [OURS]: timing(call) }, { warmUp: 1 });
      yield { work: `rotator: ${name}${suffix}`, unit: 'ms', figures };
    }
  }

  const uri = context.uriOf(db);
  const file = join(context.scratch, 'orders.json');
  writeFileSync(file, JSON.stringify(config));
  for (const args of COMMANDS) {
    const contenders = {
      [OURS]: timing(() => command(...args, '--uri', uri, '--config', file)),
      [BARE]: timing(() => execute(process.execPath, ['bench/child.js', 'ping', uri])),
    };
    yield { work: `command: ${args[0]}`, unit: 'ms', figures: await race(contenders) };
  }
  yield* withExport(context, db, members[0], period, each);
}
