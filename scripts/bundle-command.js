// Bundles the compiled command. As a few files in place of two hundred, it starts a fifth sooner.
import { build } from 'esbuild';
import { rmSync } from 'node:fs';
import { awsSdkAt, externalExcept, writeLicenses } from './bundled-packages.js';

const OUT = 'dist/bin';
/** What nearly every command loads. The driver stays the installed one. */
const BUNDLED = ['luxon', 'p-limit', 'yargs', 'zod'];

rmSync(OUT, { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: { 'mongo-rotate': 'dist/cli/main.js' },
  outdir: OUT,
  external: externalExcept(BUNDLED),
  plugins: [awsSdkAt('../lib/aws-sdk.js')],
  bundle: true,
  splitting: true,
  minify: true,
  metafile: true,
  platform: 'node',
  format: 'esm',
});
writeLicenses(OUT, metafile);
