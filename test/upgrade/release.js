import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { shell } from '../install/shell.js';

/** The library, driver and command of the build in `folder`. */
export async function openBuild(folder) {
  const require = createRequire(join(folder, 'package.json'));
  return {
    ...(await import(pathToFileURL(join(folder, 'dist/index.js')))),
    MongoClient: require('mongodb').MongoClient,
    /** Gives what it printed, and throws unless it exits with 0. */
    command: (line, env) => shell(folder, `node dist/bin/mongo-rotate.js ${line}`, env),
  };
}

/** Builds a commit of this repository in `folder`, with the dependencies that it had. */
export async function buildCommit(commit, folder) {
  await shell('.', `git cat-file -e ${commit}`).catch((cause) => {
    throw new Error(`Commit ${commit} is not in this clone. Run "git fetch --unshallow".`, {
      cause,
    });
  });
  await shell('.', `git archive ${commit} | tar -x -C "${folder}"`);
  await shell(folder, 'npm run -s setup');
  return openBuild(folder);
}
