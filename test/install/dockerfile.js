import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { shell } from './shell.js';

/** Does what the Dockerfile says, with a folder for each stage's file system and this machine's Node. */
async function replay(folder) {
  const stages = {};
  let image;
  for (const line of readFileSync('Dockerfile', 'utf8').split('\n')) {
    const [, instruction, rest] = /^([A-Z]+) (.*)/.exec(line) ?? [];
    const words = rest?.split(' ');
    if (instruction === 'FROM')
      image = stages[words[2] ?? 'final'] = { root: join(folder, words[2] ?? 'final'), env: {} };
    else if (instruction === 'WORKDIR')
      mkdirSync((image.cwd = join(image.root, rest)), { recursive: true });
    else if (instruction === 'RUN') await shell(image.cwd, rest, image.env);
    else if (instruction === 'ENV')
      Object.assign(image.env, Object.fromEntries(words.map((pair) => pair.split('='))));
    else if (instruction === 'COPY') {
      const from = words[0].startsWith('--from=') ? stages[words.shift().slice(7)].root : '.';
      const target = words.pop();
      for (const source of words)
        cpSync(
          join(from, source),
          join(image.cwd, target, target.endsWith('/') ? basename(source) : ''),
          { recursive: true, verbatimSymlinks: true },
        );
    } else if (instruction)
      image[instruction] = rest.includes('[') ? JSON.parse(rest.slice(rest.indexOf('['))) : rest;
  }
  return image;
}

export async function checkDockerfile(folder, db, uri) {
  const image = await replay(folder);
  assert.equal(existsSync(join(image.cwd, 'node_modules/jest')), false, 'no development packages');
  const [uid, gid] = image.USER.split(':').map(Number);
  assert.ok(uid > 0, 'not root');

  await db.collection('events').insertOne({ time: new Date('2020-01-15') });
  const env = {
    PATH: process.env.PATH,
    ...image.env,
    MONGODB_URI: uri,
    MONGO_ROTATE_HTTP_HOST: '127.0.0.1',
    MONGO_ROTATE_HTTP_PORT: '0',
  };
  const [program, ...args] = [...image.ENTRYPOINT, ...image.CMD].map((word) =>
    word.startsWith('/') ? join(image.root, word) : word,
  );
  const daemon = spawn(program, args, {
    cwd: image.cwd,
    env,
    stdio: ['ignore', 'ignore', 'pipe'],
    timeout: 60_000,
    ...(process.getuid() === 0 && { uid, gid }),
  });
  const exited = once(daemon, 'exit');
  const healthCheck = () =>
    promisify(execFile)(image.HEALTHCHECK[0], image.HEALTHCHECK.slice(1), { env });
  try {
    for await (const line of createInterface(daemon.stderr)) {
      const { port, action } = JSON.parse(line);
      if (port) env.MONGO_ROTATE_HTTP_PORT = String(port);
      if (action === 'rotate') break;
    }
    assert.equal(await db.collection('events-202001').countDocuments(), 1);
    await healthCheck();
  } finally {
    daemon.kill('SIGTERM');
  }
  assert.deepEqual(await exited, [0, null]);
  await assert.rejects(healthCheck);
}
