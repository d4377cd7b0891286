// Makes the published library: one CommonJS file, which `import` reaches through thin wrappers.
// With one implementation, an error is a RotateError whichever way the package was loaded.
import { build } from 'esbuild';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import ts from 'typescript';
import { externalExcept, writeLicenses } from './bundled-packages.js';

const OUT = 'dist/lib';
const ENTRIES = ['index', 'mongoose'];
/** Packages that have no CommonJS build. */
const BUNDLED = ['p-limit'];

const write = (name, text) => writeFileSync(join(OUT, name), `${text}\n`);

/** Copies the types that `file` leads to. In this folder, TypeScript reads them as CommonJS. */
function copyTypes(file) {
  const target = join(OUT, relative('dist', file));
  if (existsSync(target)) return;
  cpSync(file, target);
  for (const { fileName } of ts.preProcessFile(readFileSync(file, 'utf8')).importedFiles)
    if (fileName.startsWith('.')) copyTypes(join(dirname(file), fileName.replace(/js$/, 'd.ts')));
}

async function exportsOf(file) {
  const options = { entryPoints: [file], format: 'esm', write: false, metafile: true };
  return Object.values((await build(options)).metafile.outputs)[0].exports;
}

rmSync(OUT, { recursive: true, force: true });
const { metafile } = await build({
  stdin: {
    contents: ENTRIES.map((entry) => `export * as ${entry} from './${entry}.js';`).join('\n'),
    resolveDir: 'dist',
  },
  outfile: join(OUT, 'library.js'),
  external: externalExcept(BUNDLED),
  bundle: true,
  metafile: true,
  platform: 'node',
  format: 'cjs',
  logOverride: { 'empty-import-meta': 'error' },
});
writeLicenses(OUT, metafile);
write('package.json', '{ "type": "commonjs" }');

for (const entry of ENTRIES) {
  const names = await exportsOf(`dist/${entry}.js`);
  const fields = names.map((name) => `exports.${name} = library.${entry}.${name};`);
  write(
    `${entry}.js`,
    [
      "Object.defineProperty(exports, '__esModule', { value: true });",
      "const library = require('./library.js');",
      ...fields,
    ].join('\n'),
  );
  write(`${entry}.mjs`, `export { ${names.join(', ')} } from './${entry}.js';`);
  write(`${entry}.d.mts`, `export * from './${entry}.js';`);
  copyTypes(`dist/${entry}.d.ts`);
}
