// Makes a fresh clone ready to run: installs what is missing, and builds.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changed = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const run = (command) => execSync(command, { stdio: ['ignore', 2, 2] });

if (
  !changed('node_modules/jest') ||
  changed('package-lock.json') > changed('node_modules/.package-lock.json') + 1000
) {
  run('npm ci --include=dev --ignore-scripts --loglevel=error');
}
run('npm run -s build');
