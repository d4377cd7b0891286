import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shell } from './shell.js';

const { devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

const APPLICATION = `import mongoose, { Schema, type Model } from 'mongoose';
import { rotatingPlugin } from 'mongo-rotate/mongoose';

const schema = new Schema({ key: { type: String, unique: true }, sent: Boolean }, { timestamps: true });
schema.plugin(rotatingPlugin);
const Webhook = mongoose.model('Webhook', schema);

export function types(typed: Schema<{ at: Date }, Model<{ at: Date }>>) {
  typed.plugin(rotatingPlugin, { timeField: 'at', period: 'day' });
  mongoose.plugin(rotatingPlugin, { tags: ['rotating'] });
  // @ts-expect-error: the options are checked.
  typed.plugin(rotatingPlugin, { period: 'fortnight' });
}

async function main() {
  await mongoose.connect(process.env.MONGODB_URI ?? '');
  await Webhook.init();
  const [, , step, key] = process.argv;
  if (step === 'receive') {
    await Webhook.create({ key, sent: false, createdAt: new Date('2020-01-15') });
  } else {
    const webhook = await Webhook.findOne({ key }).orFail();
    await mongoose.connection.transaction((session) => webhook.set({ sent: true }).save({ session }));
    const again = await Webhook.create({ key }).catch((error) => error.code);
    console.log(again, await Webhook.countDocuments({ _id: webhook._id, sent: true }), await Webhook.syncIndexes());
  }
  await mongoose.disconnect();
}
void main();
`;

/** A webhook is received, rotated into an archive and marked as sent; its key is still taken. */
export async function checkMongoose(folder, tarball, major, db, uri) {
  const run = (command) => shell(folder, command, { MONGODB_URI: uri });
  await run(
    `npm init -y && npm install mongoose@${major} "${tarball}" "typescript@${devDependencies.typescript}" @types/node@20`,
  );
  for (const name of ['app.mts', 'app.cts']) writeFileSync(join(folder, name), APPLICATION);
  await run(
    'npx tsc --strict --skipLibCheck --module node16 --target es2022 --types node app.mts app.cts',
  );

  const programs = ['app.mjs', 'app.cjs'];
  for (const name of programs) await run(`node ${name} receive ${name}`);
  await run('npx mongo-rotate rotate --collection webhooks --time-field createdAt --yes');
  for (const name of programs)
    assert.equal(await run(`node ${name} send ${name}`), '11000 1 []\n', name);
  assert.equal(await db.collection('webhooks-202001').countDocuments({ sent: true }), 2);
}
