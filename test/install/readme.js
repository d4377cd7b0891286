import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shell } from './shell.js';

function codeBlocks(heading) {
  const section = readFileSync('README.md', 'utf8')
    .split(/^## /m)
    .find((text) => text.startsWith(heading));
  return [...section.matchAll(/^```(\w+)\n([^]*?)^```/gm)].map(([, language, code]) => ({
    language,
    code,
  }));
}

/** Runs the README's recipe, and then its query example, in a folder where the package is installed. */
export async function checkReadme(folder, uri) {
  const [script, commands] = codeBlocks('Five minutes');
  writeFileSync(join(folder, 'insert.mjs'), script.code);
  const output = await shell(
    folder,
    `set -e\n${commands.code.replace(/^export MONGODB_URI=.*/m, '')}`,
    { MONGODB_URI: uri },
  );
  assert.match(output, /^rotate events: [^]*^drop events-\d{6}: [^]*^2$/m);

  writeFileSync(
    join(folder, 'query.mjs'),
    codeBlocks('Query').find(({ language }) => language === 'js').code,
  );
  assert.match(
    await shell(folder, 'node query.mjs', { MONGODB_URI: uri }),
    /\/last-month[^]*\/this-year/,
  );
}
