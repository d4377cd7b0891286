import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { loadConfig } from '../../src/config/load.js';
import { parseConfig } from '../../src/config/schema.js';
import { configFile, writeScratchFile } from '../support/processes.js';

test('flags beat the environment, which beats the file', async () => {
  const config = configFile({
    uri: 'from-file',
    collections: {
      events: { period: 'day', timeField: 'a', retention: { periods: 1, pauseAbove: 9 } },
    },
  });
  const environment = {
    MONGO_ROTATE_CONFIG: config,
    MONGO_ROTATE_RETAIN: '2',
    MONGO_ROTATE_PERIOD: 'week',
    MONGODB_URI_FILE: writeScratchFile('uri', '\ufefffrom-secret\r\n'),
  };
  const { uri, input } = await loadConfig({ retain: '3' }, environment);
  expect([uri, input.collections.events]).toEqual([
    'from-secret',
    { period: 'week', timeField: 'a', retention: { periods: 3, pauseAbove: 9 } },
  ]);
});

test('the example configuration is valid, also as Windows saves it', async () => {
  const text = readFileSync('config/example.yaml', 'utf8');
  const read = async (content) =>
    parseConfig((await loadConfig({ config: writeScratchFile('a.yaml', content) }, {})).input);
  expect((await read(text)).series.map(({ policy }) => policy)).toEqual([
    'rotate',
    'ttl',
    'capped',
    'keepLast',
  ]);
  expect(await read(`\ufeff\r\n# café\r\n${text.trimEnd().replaceAll('\n', '\r\n')}`)).toEqual(
    await read(text),
  );
});
