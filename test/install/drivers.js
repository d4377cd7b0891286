import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { shell } from './shell.js';

const VERSIONS = ['6.20', '7.0', '8'];

/** With each version as the package's own driver in turn, uses a second copy of every version. */
export async function checkDrivers(folder, tarball, uri) {
  const run = (command) => shell(folder, command, { MONGODB_URI: uri });
  const copies = VERSIONS.map((version) => `driver-${version}`);
  const aliases = VERSIONS.map((version) => `driver-${version}@npm:mongodb@${version}`);
  cpSync('test/install/drivers', folder, { recursive: true });
  await run('npm init -y');
  for (const version of VERSIONS) {
    await run(`npm install mongodb@${version} ${aliases.join(' ')} "${tarball}"`);
    await run(`node program.mjs mongodb ${copies.join(' ')}`);
    assert.equal(await run('npx mongo-rotate count'), '0\n');
  }
}
