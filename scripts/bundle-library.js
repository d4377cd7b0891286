// Makes the published library: one CommonJS file, which `import` reaches through thin wrappers.
// With one implementation, an error is a RotateError whichever way the package was loaded.
import { build } from 'esbuild';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import ts from 'typescript';
import { awsSdkAt, externalExcept, writeLicenses } from './bundled-packages.js';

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
  plugins: [awsSdkAt('./aws-sdk.js')],
  // Jest runs import() in CommonJS only with a flag.
  supported: { 'dynamic-import': false },
  bundle: true,
  metafile: true,
  platform: 'node',
  format: 'cjs',
  logOverride: { 'empty-import-meta': 'error' },
});
// The SDK's later versions need Node 22, and no range can hold back the packages that it is made of.
// So the package carries the parts that it uses, at the versions in the lock file.
const sdk = await build({
  entryPoints: ['dist/export/stores/s3/aws-sdk.js'],
  outdir: OUT,
  define: { 'process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED': '"true"' },
  mainFields: ['module', 'main'],
  conditions: ['module'],
  supported: { 'dynamic-import': false },
  bundle: true,
  minifyWhitespace: true,
  minifySyntax: true,
  metafile: true,
  platform: 'node',
  format: 'cjs',
});
writeLicenses(OUT, metafile, sdk.metafile);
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
