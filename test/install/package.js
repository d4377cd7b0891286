import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shell } from './shell.js';

const { devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const DRIVER = process.env.DRIVER_VERSION ?? '7';

const program = (imports, typed = '') => `${imports}
async function main() {
  const client = new MongoClient(process.env.MONGODB_URI ?? '');
  await createRotator(client.db(), { collections: { events: { retention: { periods: 12 } } } }).status();
  const events = rotatingCollection${typed}(client.db(), 'events');
  const found = await events.find({ _id: { $gt: new ObjectId('0'.repeat(24)) } }).sort({ time: -1 }).toArray();
  console.log(found.map(({ time }) => time.getUTCFullYear()).join());
  await client.close();
}
void main();
`;
const ESM =
  "import { MongoClient, ObjectId } from 'mongodb';\nimport { createRotator, rotatingCollection } from 'mongo-rotate';";
const COMMONJS =
  "const { MongoClient, ObjectId } = require('mongodb');\nconst { createRotator, rotatingCollection } = require('mongo-rotate');";
const MISUSE = `
// @ts-expect-error: the filter is checked against the document's type.
export const misuse = (db: import('mongodb').Db) => rotatingCollection<{ n: number }>(db, 'events').find({ n: 'text' });
`;
const LOADED = `import { createRequire } from 'node:module';
await import('mongo-rotate');
console.log(Object.keys(createRequire(import.meta.url).cache).filter((path) => /node_modules.(yargs|winston|node-cron|prom-client)/.test(path)).length);
`;
const BOTH_WAYS = `import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import * as imported from 'mongo-rotate';
const required = createRequire(import.meta.url)('mongo-rotate');
assert.deepEqual({ ...imported }, { ...required });
assert.throws(() => required.rotatingCollection(), imported.RotateError);
assert.equal((await import('mongo-rotate/mongoose')).rotatingPlugin, createRequire(import.meta.url)('mongo-rotate/mongoose').rotatingPlugin);
`;

/** Installs `source` in an empty folder beside the user's own driver, and uses it in every way. */
export async function checkPackage(folder, source, db, uri) {
  const run = (command) => shell(folder, command, { MONGODB_URI: uri });
  await run(
    `npm init -y && npm install mongodb@${DRIVER} "${source}" "typescript@${devDependencies.typescript}" @types/node@20`,
  );
  assert.equal(
    (await run('npm ls --all --parseable mongodb')).trim().split('\n').length,
    1,
    'one copy of the driver',
  );

  await db
    .collection('events')
    .insertMany([{ time: new Date('2020-01-15') }, { time: new Date('2021-01-15') }]);
  assert.match(await run('npx mongo-rotate rotate'), /rotate events: to events-202101/);
  assert.equal(
    await run(`npx mongo-rotate count '{_id: {$gt: ObjectId("${'0'.repeat(24)}")}}'`),
    '2\n',
  );

  const typed = program(ESM, '<{ time: Date }>') + MISUSE;
  const files = {
    'a.mjs': program(ESM),
    'b.cjs': program(COMMONJS),
    'c.mts': typed,
    'd.cts': typed,
    'loaded.mjs': LOADED,
    'both-ways.mjs': BOTH_WAYS,
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  await run('npx tsc --strict --module node16 --target esnext --types node c.mts d.cts');
  for (const name of ['a.mjs', 'b.cjs', 'c.mjs', 'd.cjs'])
    assert.equal(await run(`node ${name}`), '2021,2020\n', name);
  await run('node --no-experimental-require-module both-ways.mjs');
  assert.equal(
    await run('node loaded.mjs'),
    '0\n',
    "the library loads none of the daemon's packages",
  );
}
