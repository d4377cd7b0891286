import { expect, test } from '@jest/globals';
import { spawnSync } from 'node:child_process';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { findTool } from '../../scripts/mongodb.js';
import { loadConfig } from '../../src/config/load.js';
import { parseConfig } from '../../src/config/schema.js';
import { Metrics } from '../../src/daemon/metrics.js';
import { freshDatabase, names, scratchFolder } from '../support/database.js';
import { configFile, writeScratchFile } from '../support/processes.js';

const ALERTS = resolve('config/alerts.yaml');
const promtool = findTool('promtool');

/** Two hours of one daemon's gauges for `events`, a sample a minute. */
function daemon(db, instance, changes = {}, minutes = 120) {
  const gauges = {
    failing: 0,
    rotation_overdue: 0,
    retention_paused: 0,
    retention_overdue: 0,
    undated_growing: 0,
    drift: 0,
    next_rotation_timestamp_seconds: 1e9,
    last_success_timestamp_seconds: '0+60',
    ...changes,
  };
  return Object.entries(gauges).map(([name, value]) => ({
    series: `mongo_rotate_${name}{db="${db}",series="events",instance="${instance}"}`,
    values: `${typeof value === 'number' ? `${value}+0` : value}x${minutes}`,
  }));
}

const tenant = (db, databases, minutes = 120) => [
  ...daemon(db, 2, {}, minutes),
  {
    series: `mongo_rotate_discovered{db="${db}",series="events",instance="2",databases="${databases}"}`,
    values: `1+0x${minutes}`,
  },
];

const broken = { failing: 1, last_success_timestamp_seconds: 0 };
const stale = {
  ...broken,
  retention_paused: 1,
  rotation_overdue: 1,
  next_rotation_timestamp_seconds: 0,
};

(promtool ? test : test.skip).each([
  ['is healthy', daemon('b', 2), []],
  ['fails', daemon('b', 2, broken), ['Failing', 'Stalled']],
  ['stops', daemon('b', 2, {}, 10), ['SeriesDown']],
  ['is a tenant, and is dropped', [...tenant('b', '*', 10), ...tenant('c', '*')], []],
  [
    'is a tenant whose daemon stops',
    [...tenant('b', 'b*', 10), ...tenant('c', 'c*')],
    ['SeriesDown'],
  ],
  ['hangs', daemon('b', 2, { last_success_timestamp_seconds: 0 }), ['Stalled']],
  ['has a failing replica', [...daemon('b', 2), ...daemon('b', 3, stale)], []],
  ['has a replica that stops', [...daemon('b', 2), ...daemon('b', 3, {}, 10)], []],
  [
    'is paused, as one replica knows',
    [...daemon('b', 2, { retention_paused: 1 }), ...daemon('b', 3, broken)],
    ['RetentionPaused'],
  ],
  ['does not rotate', daemon('b', 2, { rotation_overdue: 1 }), ['Overdue']],
  ['misses a boundary', daemon('b', 2, { next_rotation_timestamp_seconds: 0 }), ['Overdue']],
  ['does not delete', daemon('b', 2, { retention_overdue: 1 }), ['RetentionOverdue']],
  ['gets undated documents', daemon('b', 2, { undated_growing: 1 }), ['Undated']],
  ['lacks an index', daemon('b', 2, { drift: 1 }), ['Drift']],
])('the alerts, when the second of two databases %s', (_name, samples, firing) => {
  const exp_samples = firing.map((name) => ({
    labels: `ALERTS{alertname="MongoRotate${name}",alertstate="firing",db="b",series="events"}`,
    value: 1,
  }));
  const tests = [
    {
      interval: '1m',
      input_series: [...daemon('a', 1), ...samples],
      promql_expr_test: [{ expr: 'ALERTS', eval_time: '100m', exp_samples }],
    },
  ];
  const file = writeScratchFile('test.yaml', stringify({ rule_files: [ALERTS], tests }));
  const { status, stdout, stderr } = spawnSync(promtool, ['test', 'rules', file]);
  expect([status, `${stdout}${stderr}`]).toEqual([0, expect.stringContaining('SUCCESS')]);
});

test('the alerts use only metrics that the daemon has', () => {
  const used = parse(readFileSync(ALERTS, 'utf8')).groups[0].rules.flatMap(({ expr }) =>
    expr.match(/mongo_rotate_\w+/g),
  );
  const offered = new Metrics().registry.getMetricsAsArray().map(({ name }) => name);
  expect(offered).toEqual(expect.arrayContaining(used));
});

test('a Kubernetes Service named mongo-rotate-http does not set the port', async () => {
  const { input } = await loadConfig(
    { uri: 'mongodb://127.0.0.1/logs' },
    { MONGO_ROTATE_HTTP_HOST: '127.0.0.1', MONGO_ROTATE_HTTP_PORT: 'tcp://127.0.0.1:80' },
  );
  expect(parseConfig(input).http).toEqual({ host: '127.0.0.1', port: 9464 });
  const [, deployment] = parseAllDocuments(readFileSync('config/kubernetes.yaml', 'utf8'));
  expect(deployment.toJS().spec.template.spec.enableServiceLinks).toBe(false);
});

test("the unit's command finds the URI with no more than systemd 249 gives it", async () => {
  const db = freshDatabase();
  const folder = scratchFolder();
  writeFileSync(join(folder, 'uri'), db.uri);
  writeFileSync(
    join(folder, 'mongo-rotate'),
    `#!/bin/sh\nexec node '${resolve('dist/bin/mongo-rotate.js')}' "$@"`,
    { mode: 0o700 },
  );
  symlinkSync(process.execPath, join(folder, 'node'));
  const unit = readFileSync('config/mongo-rotate.service', 'utf8');
  expect(unit).not.toContain('%d');
  const [program, ...args] = /^ExecStart=(.*)/m
    .exec(unit)[1]
    .replace('${CREDENTIALS_DIRECTORY}', folder)
    .replace('/etc/mongo-rotate/config.yaml', configFile({ collections: { events: {} } }))
    .split(' ');
  expect(spawnSync(program, [...args, '--once'], { env: { PATH: folder } }).status).toBe(0);
  expect(await names(db)).toEqual(['events']);
});
