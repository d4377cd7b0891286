import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { EXAMPLES } from '../../src/config/explain.js';
import { ANY, keysOf } from '../../src/config/keys.js';
import { loadConfig } from '../../src/config/load.js';
import { parseConfig, schema } from '../../src/config/schema.js';
import { outcome } from '../support/arbitraries.js';
import { writeScratchFile } from '../support/processes.js';

const KEYS = keysOf(schema);
const RAW = /Invalid|expected|received|Too (big|small)|Unrecognized|undefined|\\x00|write a value/;
const SAYS_WHAT = /\b(write|use|set|name|keep|remove|indent|did you mean)\b/;

/** A configuration with the value at the key's place. */
function withValue({ parent, policy }, name, value) {
  const steps = parent.map((step, at) => (step !== ANY ? step : at === 1 ? 'events' : 0));
  const config = steps.reduceRight((inner, step) => (step === 0 ? [inner] : { [step]: inner }), {
    [name]: value,
  });
  if (policy && name !== 'policy') config.collections.events.policy = policy;
  return { collections: { events: {} }, ...config };
}

function faultsOf(config) {
  const error = outcome(() => parseConfig(config));
  return error instanceof Error ? error.message.split('\n') : [];
}

test('no value of any key gives a raw message, or one without advice', () => {
  expect(KEYS.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['port', 'bucket', 'sparse', 'keep']),
  );
  const values = [
    undefined,
    null,
    true,
    -1,
    0,
    1.5,
    1e20,
    NaN,
    '',
    '12',
    'a $b',
    [],
    [{}],
    [5],
    {},
    { x: [] },
  ];
  const faults = KEYS.flatMap((key) =>
    values.flatMap((value) => faultsOf(withValue(key, key.name, value))),
  );
  expect(faults.length).toBeGreaterThan(KEYS.length * 10);
  expect(
    [...new Set(faults)].filter(
      (fault) =>
        RAW.test(fault) || !SAYS_WHAT.test(fault.replace(/^(Bad configuration: )?\S+: /, '')),
    ),
  ).toEqual([]);
  expect(faults.filter((fault) => /write a (mapping|list|text)\.$/.test(fault))).toEqual([]);
});

test('every key is suggested for a misspelling, and every example is valid', () => {
  for (const key of KEYS) {
    const { name } = key;
    const snakeCase = name.replace(/[A-Z]|$/g, '_$&').toLowerCase();
    expect(faultsOf(withValue(key, snakeCase, 1))[0]).toContain(`write ${name}.`);
    expect(faultsOf(withValue(key, `${name}x`, 1))[0]).toContain(`did you mean ${name}?`);
    if (!EXAMPLES[name]) continue;
    const faults = faultsOf(withValue(key, name, parse(EXAMPLES[name])));
    expect(faults.filter((fault) => !/it is missing|set one of/.test(fault))).toEqual([]);
  }
});

async function messageFor(text, flags = {}, environment = {}) {
  const config = text === undefined ? undefined : writeScratchFile('config.yaml', text);
  try {
    parseConfig((await loadConfig({ config, uri: 'mongodb://x', ...flags }, environment)).input);
  } catch (error) {
    return error.message;
  }
}

test.each([
  ['retention: 6', 'collections.events.retention: write a mapping, like retention: { periods: 6 }'],
  ['retention: 12 months', 'like retention: { periods: 12 }'],
  ['retention: { periods: "12" }', 'without quotes'],
  ['retention: {periods:12}', 'a colon and a space'],
  ['retention: { period: 12 }', 'did you mean periods?'],
  ['retention: { period: month }', 'write period under collections.events.'],
  ['retain: 12', 'did you mean retention?'],
  ['periods: 12', 'write periods under collections.events.retention'],
  ['keepPeriods: 12', 'write keepPeriods under collections.events.exportTo'],
  ['http: {}', 'write http at the top level'],
  ['expireAfter: 30d', 'write policy: ttl'],
  ['policy: keepLast', 'by: it is missing; write a text, like by: clientId'],
  ['appendOnly: yes', 'write true or false'],
  ['indexes: [{ host: 1 }]', 'like key: { host: 1, time: 1 }'],
  ['indexes: [{ key: { host: asc } }]', 'write 1, -1, text'],
  ['exportTo: /archive', 'like exportTo: { directory: /archive }'],
  ['exportTo: { dir: /a }', 'did you mean directory?'],
  ['exportTo: { directory: /a, keepPeriod: 3 }', 'did you mean keepPeriods?'],
  ['exportTo: { directory: /a, database: b }', 'set one of directory, database and s3'],
  ['colour: red', 'remove it, or use timeField'],
])('a series with %s is told: %s', async (setting, advice) => {
  expect(await messageFor(`collections:\n  events:\n    ${setting}\n`)).toContain(advice);
});

test.each([
  ['', 'holds no settings'],
  ['events:\n  period: day', 'indent it under collections'],
  ['collections: [events]', 'like collections: { events:'],
  ['collections:\n  events: 12', 'like events: { retention:'],
  ['collections:\n  events:\n  retention:\n    periods: 12', 'indent it under one'],
  ['collections:\n  period: day', 'indent it under one'],
  ['retention: { periods: 1 }\ncollections: { events: }', 'write retention under collections.NAME'],
  ['collections:\n\tevents: {}', 'line 2: indent with spaces'],
  ['collections:\n\u00a0\u00a0events: {}', 'plain spaces'],
  ['collections:\r  events: 12', 'like events: { retention:'],
  ['// ours\n{}', 'with #'],
  ['db: a\ndb: b', 'line 2: this key is given twice'],
  ['db = a\ncollections: {}', 'line 1: write a colon and a space'],
  ['db: *_logs', "in 'quotes'"],
  ['db: "C:\\logs"', 'single quotes'],
  ['collections: { events: {', 'close'],
  ['{uri:mongodb://me:hunter2@host, collections: {events: {}}}', 'a colon and a space'],
  ['uri: "mongodb://me:hunter2@host\ncollections:', 'close each quote'],
])('the file %j is told: %s', async (text, advice) => {
  const message = await messageFor(text);
  expect(message).toContain(advice);
  expect(message).not.toContain('hunter2');
});

test('a bad value is blamed on the flag or the variable that gave it', async () => {
  expect(await messageFor(undefined, { period: 'monthly' }, { MONGO_ROTATE_RETAIN: '1y' })).toBe(
    'Bad configuration: --period: write day, week, month or year.\nMONGO_ROTATE_RETAIN: write a whole number of periods.',
  );
});

test('a flag does not hide a fault in the file', async () => {
  expect(await messageFor('collections: { events: 12 }', { period: 'day' })).toContain(
    'like events:',
  );
  expect(await messageFor('http: 80\ncollections: { events: }', { httpHost: 'a' })).toContain(
    '{ port: 80 }',
  );
});

test('a misspelt variable gets a warning, and those that Kubernetes sets get none', async () => {
  const names = [
    'RETENTION',
    'TIMEFIELD',
    'RETAIN',
    'PORT',
    'SERVICE_HOST',
    'HTTP_SERVICE_PORT',
    'HTTP_PORT_9464_TCP',
  ];
  const environment = Object.fromEntries(names.map((name) => [`MONGO_ROTATE_${name}`, '1']));
  expect((await loadConfig({ uri: 'mongodb://x' }, environment)).warnings).toEqual([
    'MONGO_ROTATE_RETENTION is not a setting, and is ignored. Did you mean MONGO_ROTATE_RETAIN?',
    'MONGO_ROTATE_TIMEFIELD is not a setting, and is ignored. Did you mean MONGO_ROTATE_TIME_FIELD?',
  ]);
});

test('a program is told what to pass', () => {
  expect(faultsOf(undefined)[0]).toContain('like { collections:');
  expect(faultsOf({ uri: 'x', collections: { a: {} } })[0]).toContain('the Db that you pass');
});
