import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

/** The packages that a bundle loads from where they are installed. */
export function externalExcept(bundled) {
  const names = Object.keys({ ...dependencies, ...peerDependencies });
  return names.filter((name) => !bundled.includes(name));
}

/** Leaves the AWS SDK out of a bundle, to be loaded from `path` when S3 is used. */
export function awsSdkAt(path) {
  return {
    name: 'aws-sdk',
    setup: (build) =>
      build.onResolve({ filter: /\/aws-sdk\.js$/ }, () => ({ path, external: true })),
  };
}

/** Writes the licence of each package that esbuild took in. */
export function writeLicenses(out, ...metafiles) {
  const packages = new Set(
    metafiles
      .flatMap(({ inputs }) => Object.keys(inputs))
      .flatMap((path) => /.*node_modules\/(?:@.+?\/)?[^/]+/.exec(path) ?? []),
  );
  const notices = [...packages].sort().map((folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    const text = file
      ? readFileSync(join(folder, file), 'utf8')
      : JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).license;
    return `# ${folder.replace(/.*node_modules\//, '')}\n\n${text}`;
  });
  writeFileSync(join(out, 'LICENSES.md'), notices.join('\n\n'));
}
