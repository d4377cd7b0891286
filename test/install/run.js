// Uses the project as others get it: packed, from git, through the Dockerfile, and by the README.
import { MongoClient } from 'mongodb';
import { chmodSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { startMongo, withDatabase } from '../../scripts/mongodb.js';
import { checkDockerfile } from './dockerfile.js';
import { checkDrivers } from './drivers.js';
import { checkMongoose } from './mongoose.js';
import { checkNest } from './nest.js';
import { checkPackage } from './package.js';
import { checkReadme } from './readme.js';
import { shell } from './shell.js';

const scratch = mkdtempSync(join(tmpdir(), 'mongo-rotate-install-'));
// The Dockerfile's user has to get in.
chmodSync(scratch, 0o755);
const server = await startMongo('replset');
const client = new MongoClient(server.uri);

async function check(name, work) {
  const folder = join(scratch, name);
  mkdirSync(folder);
  await work(folder, client.db(name), withDatabase(server.uri, name));
  console.log(`ok ${name}`);
}

try {
  const tarball = (await shell('.', `npm pack --silent --pack-destination "${scratch}"`))
    .trim()
    .split('\n')
    .at(-1);
  await check('packed', (folder, ...target) =>
    checkPackage(folder, join(scratch, tarball), ...target),
  );
  await check('git', (folder, ...target) =>
    checkPackage(folder, `git+${pathToFileURL(process.cwd())}`, ...target),
  );
  await check('drivers', (folder, _db, uri) => checkDrivers(folder, join(scratch, tarball), uri));
  await check('nest', (folder, _db, uri) => checkNest(folder, join(scratch, tarball), uri));
  for (const major of [8, 9]) {
    await check(`mongoose${major}`, (folder, ...target) =>
      checkMongoose(folder, join(scratch, tarball), major, ...target),
    );
  }
  await check('dockerfile', checkDockerfile);
  await check('readme', (_folder, _db, uri) => checkReadme(join(scratch, 'packed'), uri));
} finally {
  await client.close();
  await server.stop();
  rmSync(scratch, { recursive: true });
}
