import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { afterTest, scratchFolder } from './database.js';

export { startServer } from './servers.js';

const CLI = 'dist/bin/mongo-rotate.js';
/** Hundreds of runs of the command each start sooner for it. */
const NODE_COMPILE_CACHE = 'node_modules/.cache/node';
/** Whether a command shows its progress depends on how busy the machine is. */
const PROGRESS = /^.* [=-]{20} \d+% .*\n+/gm;

function killAfterTest(child) {
  const exited = once(child, 'close');
  afterTest(() => child.kill('SIGKILL') && exited);
  return exited;
}

/** Starts the command. `output` fills as it runs, and `result` adds the exit code. */
export function startCli(args, { env = {}, input = undefined } = {}) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^MONGO(DB_URI|_ROTATE)/.test(name),
  );
  const child = spawn(process.execPath, [CLI, ...args], {
    env: { ...Object.fromEntries(inherited), NODE_COMPILE_CACHE, ...env },
  });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'])
    child[stream].setEncoding('utf8').on('data', (text) => (output[stream] += text));
  child.stdin.on('error', () => {}).end(input);
  const result = killAfterTest(child).then(([code]) => ({
    code,
    stdout: output.stdout,
    stderr: output.stderr.replace(PROGRESS, ''),
  }));
  return { child, output, result };
}

export function cli(db, args, options = {}) {
  return startCli([...args, '--uri', db.uri], options).result;
}

export const lines = ({ stdout }) => stdout.trimEnd().split('\n');

export function writeScratchFile(name, content) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

export function configFile(config) {
  return writeScratchFile('config.yaml', stringify(config));
}

/** Runs a script from test/support, which answers "stop" with a message. */
export async function startScript(name, settings) {
  const child = fork(`test/support/${name}.js`, [JSON.stringify(settings)], { execArgv: [] });
  const exited = killAfterTest(child);
  const reply = () =>
    Promise.race([
      once(child, 'message').then(([message]) => message),
      exited.then(() => undefined),
    ]);
  await reply();
  return {
    child,
    exited,
    stop() {
      child.send('stop');
      return reply();
    },
  };
}
