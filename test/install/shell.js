import { exec } from 'node:child_process';
import { promisify } from 'node:util';

// npm passes its own settings down, and those of this project must not reach another.
const inherited = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|config_local_prefix)/i.test(name),
  ),
);

export async function shell(cwd, command, env = {}) {
  const { stdout } = await promisify(exec)(command, {
    cwd,
    env: { ...inherited, ...env },
    shell: 'bash',
  }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}
