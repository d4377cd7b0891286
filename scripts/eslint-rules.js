// The usual plugins leave type imports out of their search for cycles.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import ts from 'typescript';

/** The project's files that `text` imports in any way, each with the place of its specifier. */
function importsOf(file, text = readFileSync(file, 'utf8')) {
  return ts
    .preProcessFile(text)
    .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName, pos }) => ({
      pos,
      target: resolve(dirname(file), fileName.replace(/\.js$/, '.ts')),
    }));
}

/** A rule from a function that is given a file's context, and says what is wrong with an import. */
function importRule(checker) {
  return {
    meta: { schema: false },
    create: (context) => ({
      Program() {
        const { filename, sourceCode } = context;
        const nameOf = (file) => relative(resolve(context.cwd, 'src'), file).replaceAll(sep, '/');
        const check = checker(context, nameOf);
        for (const { pos, target } of importsOf(filename, sourceCode.text)) {
          const message = check(target);
          if (message) context.report({ loc: sourceCode.getLocFromIndex(pos), message });
        }
      },
    }),
  };
}

/** The options are the layers, lowest first. Each is a folder or file in src, or a list of them. */
const layers = importRule(({ filename, options }, nameOf) => (target) => {
  const names = [filename, target].map(nameOf);
  const [from, to] = names.map((name) =>
    options.findIndex((layer) => [layer].flat().some((start) => name.startsWith(start))),
  );
  if (from < 0 || to < 0)
    return `${names[from < 0 ? 0 : 1]} is in no layer. Add it to eslint.config.js.`;
  return to > from && `${options[from]} may not import from ${options[to]}, a higher layer.`;
});

const noCycle = importRule(({ filename }, nameOf) => {
  const seen = new Set();
  function wayBack(file) {
    if (file === filename) return [file];
    if (seen.has(file) || !existsSync(file)) return undefined;
    seen.add(file);
    for (const { target } of importsOf(file)) {
      const rest = wayBack(target);
      if (rest) return [file, ...rest];
    }
  }
  return (target) => {
    const way = wayBack(target);
    return way && `Import cycle: ${[filename, ...way].map(nameOf).join(' > ')}`;
  };
});

export default { rules: { layers, 'no-cycle': noCycle } };
