import { expect, test } from '@jest/globals';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { startCli, writeScratchFile } from '../support/processes.js';

async function closedPort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  server.close();
  return port;
}

test.each([
  ['no URI', () => ['status'], 2, 'No MongoDB URI'],
  ['a misspelt flag', () => ['run', '--retention', '12'], 2, 'Did you mean --retain?'],
  [
    'no database',
    () => ['status', '--uri', 'mongodb://u:s3cret@127.0.0.1'],
    2,
    'No database is named',
  ],
  [
    'a slash in the password',
    () => ['status', '--uri', 'mongodb://s3cret:12/s3cret@127.0.0.1/logs'],
    2,
    'URI is not valid',
  ],
  [
    'an @ in the password',
    () => ['status', '--uri', 'mongodb://u:a@s3cret@127.0.0.1/logs'],
    2,
    'URI is not valid',
  ],
  [
    'a URI in the wrong place',
    () => ['status', 'mongodb://u:s3cret@127.0.0.1/logs'],
    2,
    'Unknown argument',
  ],
  [
    'broken YAML',
    () => [
      'status',
      '--config',
      writeScratchFile('a.yaml', 'uri: "mongodb://u:s3cret@h/logs\n  a: ['),
    ],
    2,
    'at line',
  ],
  ['a missing file', () => ['status', '--config', '/no/such.yaml'], 2, 'Cannot read'],
  ['an unknown command', () => ['rotat'], 2, 'Did you mean rotate?'],
  [
    'a filter that does not parse',
    (uri) => ['count', '{a: nope}', '--uri', uri],
    2,
    'filter cannot be read',
  ],
  ['an empty filter', (uri) => ['find', '', '--uri', uri], 2, 'filter cannot be read'],
  ['a server that is down', (uri) => ['rotate', '--uri', uri], 1, 'Cannot reach MongoDB'],
])('%s gives one line, and no credential', async (_name, args, code, message) => {
  const result = await startCli(
    args(`mongodb://u:s3cret@127.0.0.1:${await closedPort()}/logs?serverSelectionTimeoutMS=300`),
  ).result;
  expect(result).toEqual({
    code,
    stdout: '',
    stderr: expect.stringMatching(/^mongo-rotate: .*\n$/),
  });
  expect(result.stderr).toContain(message);
  expect(result.stderr).not.toContain('s3cret');
});
