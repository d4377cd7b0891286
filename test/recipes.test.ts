import { expect, test } from '@jest/globals';
import { exec } from 'node:child_process';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import {
  afterTest,
  connect,
  freshDatabase,
  REPLICA_SET,
  scratchFolder,
} from './support/database.js';

const RECIPES = readFileSync('docs/recipes.md', 'utf8')
  .split(/^## /m)
  .slice(1)
  .map((text) => [text.split('\n')[0], text]);

function shell(command, cwd, MONGODB_URI) {
  const own = command.replaceAll(
    'npx mongo-rotate',
    `"${process.execPath}" "${resolve('dist/bin/mongo-rotate.js')}"`,
  );
  const env = { PATH: process.env.PATH, MONGODB_URI };
  return new Promise((done) =>
    exec(`exec 2>&1; ${own}`, { cwd, env }, (error, output) =>
      done({ code: error ? error.code : 0, output }),
    ),
  );
}

/** The lines must come in this order, with any others between them. Runs of spaces count as one. */
function patternOf(lines) {
  const escaped = lines.map((line) =>
    line
      .trim()
      .replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')
      .replace(/ +/g, ' +')
      .replaceAll('…', '.*'),
  );
  return new RegExp(escaped.map((line) => `^ *${line} *$`).join('[^]*'), 'm');
}

async function dropNewDatabasesAfterTest() {
  const { client } = connect(REPLICA_SET);
  const list = async () =>
    (await client.db().admin().listDatabases({ nameOnly: true })).databases.map(({ name }) => name);
  const before = await list();
  afterTest(async () => {
    for (const name of await list())
      if (!before.includes(name)) await client.db(name).dropDatabase();
  });
}

test.each(RECIPES)('%s', async (_title, text) => {
  const { uri } = freshDatabase();
  await dropNewDatabasesAfterTest();
  const folder = scratchFolder();
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  let checked = 0;
  for (const [, language, code] of text.matchAll(/^```(\w+)\n([^]*?)^```/gm)) {
    const file = /^(?:#|\/\/) ([\w.-]+\.\w+)\n/.exec(code)?.[1];
    if (file) writeFileSync(join(folder, file), code);
    else expect(language).toBe('console');
    for (const step of file ? [] : code.split(/^\$ /m).slice(1)) {
      const [command, ...lines] = step.split('\n').filter((line) => line.trim());
      expect({ command, ...(await shell(command, folder, uri)) }).toEqual({
        command,
        code: Number(/# exits (\d)/.exec(command)?.[1] ?? 0),
        output: expect.stringMatching(patternOf(lines)),
      });
      checked += lines.length;
    }
  }
  expect(checked).toBeGreaterThan(0);
});
