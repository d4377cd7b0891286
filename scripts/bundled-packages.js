import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

/** The packages that a bundle loads from where they are installed. */
export function externalExcept(bundled) {
  const names = Object.keys({ ...dependencies, ...peerDependencies });
  return names.filter((name) => !bundled.includes(name));
}

/** Writes the licence of each package that esbuild took in. */
export function writeLicenses(out, metafile) {
  const packages = new Set(
    Object.keys(metafile.inputs).flatMap(
      (path) => /.*node_modules\/(?:@.+?\/)?[^/]+/.exec(path) ?? [],
    ),
  );
  const notices = [...packages].sort().map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    return `# ${folder.replace(/.*node_modules\//, '')}\n\n${readFileSync(join(folder, file), 'utf8')}`;
  });
  writeFileSync(join(out, 'LICENSES.md'), notices.join('\n\n'));
}
