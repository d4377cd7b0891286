import { describe, expect, test } from '@jest/globals';
import { Binary } from 'mongodb';
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { PassThrough } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { inspect, promisify } from 'node:util';
import { startHttpRelay } from '../../scripts/relay.js';
import { adminClient } from '../../scripts/s3.js';
import { s3Blobs } from '../../src/export/stores/s3/blobs.js';
import { openBucket } from '../../src/export/stores/s3/bucket.js';
import { partSize, Upload } from '../../src/export/stores/s3/upload.js';
import {
  afterTest,
  counts,
  expireLeases,
  freshDatabase,
  makeMonths,
  names,
  rotatorAt,
  utc,
} from '../support/database.js';
import { cli, configFile, startCli, startServer, writeScratchFile } from '../support/processes.js';
import { freshBucket, hasS3, userWith } from '../support/s3.js';

const NOW = '2026-10-10';
const ARCHIVE = 'events-202601';
const MB = 2 ** 20;
const writer = { renew: () => Promise.resolve() };
const policyOf = (s3) => ({ retention: { periods: 3 }, exportTo: { s3 } });
const fileFor = (s3) => configFile({ collections: { events: policyOf(s3) } });
const put = (blobs, key, bytes) => blobs.putIfAbsent([{ key, chunks: [bytes] }], writer);

/** An expired archive. Nine megabytes that do not compress make an upload of two parts. */
async function expired(megabytes = 0) {
  const db = freshDatabase();
  await makeMonths(db, '2026-01');
  for (let n = 0; n < megabytes; n++)
    await db
      .collection(ARCHIVE)
      .insertOne({ time: utc('2026-01-20'), noise: new Binary(randomBytes(MB)) });
  return db;
}

function setEnv(variables) {
  const before = { ...process.env };
  const apply = (values) => {
    for (const name of Object.keys(variables))
      if (values[name] === undefined) delete process.env[name];
      else process.env[name] = values[name];
  };
  apply(variables);
  afterTest(() => apply(before));
}

async function relayed(s3) {
  const relay = await startHttpRelay(s3.endpoint);
  afterTest(relay.stop);
  return { relay, s3: { ...s3, endpoint: relay.endpoint } };
}

/** A `cuts` for the relay that cuts only the first time that `when` holds. */
function cutOnce(when) {
  const cuts = (exchange) => !cuts.hasCut && (cuts.hasCut = when(exchange));
  cuts.hasCut = false;
  return cuts;
}

/** The documented policy, for this bucket and without the named actions. */
function leastPolicy({ bucket }, ...without) {
  const file = readFileSync('config/s3-policy.json', 'utf8');
  const policy = JSON.parse(file.replaceAll('archive', bucket).replace('prod/', 'cold/'));
  for (const statement of policy.Statement)
    statement.Action = statement.Action.filter((action) => !without.includes(action));
  return policy;
}

/** A prune fails with this message, drops nothing, and shows and stores no credentials. */
async function expectRefusal(db, s3, code, message) {
  const before = await counts(db);
  const error = await rotatorAt(db, NOW, policyOf(s3))
    .prune()
    .catch((error) => error);
  expect([error.code, error.message]).toEqual([code, expect.stringMatching(message)]);
  expect(await counts(db)).toEqual(before);
  const stored = ['state', 'history', 'exports'].map((name) =>
    db.collection(`mongo_rotate.${name}`).find().toArray(),
  );
  const shown = inspect([error, await Promise.all(stored)], { depth: 20, showHidden: true });
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN } = process.env;
  for (const secret of [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN])
    if (secret) expect(shown).not.toContain(secret);
}

test('10,000 parts hold 290 GiB, and none is above 64 MiB', () => {
  const sizes = Array.from({ length: 10_000 }, (_, count) => partSize(count));
  expect(sizes.reduce((sum, size) => sum + size)).toBeGreaterThan(290 * 2 ** 30);
  expect([Math.min(...sizes), Math.max(...sizes)]).toEqual([8 * MB, 64 * MB]);
});

(hasS3 ? describe : describe.skip)('with an S3 server', () => {
  test('the command needs only the documented policy, warns of nothing, and keeps to the record', async () => {
    const [db, bucket] = await Promise.all([expired(9), freshBucket()]);
    const env = {
      ...(await userWith(leastPolicy(bucket.s3))),
      AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: '',
    };
    const file = fileFor(bucket.s3);
    expect(await cli(db, ['prune', '--config', file], { env })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(
        `s3://${bucket.s3.bucket}/cold/${db.databaseName}/${ARCHIVE}.bson.gz`,
      ),
      stderr: '',
    });
    expect((await cli(db, ['check', '--config', file], { env })).stdout).toContain(
      'Exports can be written',
    );
    expect([(await bucket.keys()).length, await bucket.uploads()]).toEqual([4, []]);
    expect(await cli(db, ['restore', '2026-01'], { env })).toMatchObject({ code: 0 });
    expect(await counts(db)).toEqual({ [ARCHIVE]: 10 });
  });

  test('the library loads the SDK when S3 is first used, and it warns of nothing', async () => {
    const [db, { s3 }] = await Promise.all([expired(), freshBucket()]);
    const program = `
      const client = new (require('mongodb').MongoClient)(${JSON.stringify(db.uri)});
      const events = ${JSON.stringify(policyOf(s3))};
      const rotator = require('mongo-rotate').createRotator(client.db(), { collections: { events } });
      const report = () => console.log(Object.keys(require.cache).filter((path) => /aws-sdk|smithy/.test(path)).length);
      report();
      rotator.prune().then(report).finally(() => client.close());`;
    const env = { ...process.env, AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: '' };
    expect(await promisify(execFile)(process.execPath, ['-e', program], { env })).toEqual({
      stdout: '0\n1\n',
      stderr: '',
    });
    expect(await names(db)).toEqual([]);
  });

  test.each([
    ['an unknown key', { AWS_ACCESS_KEY_ID: 'AKIAUNKNOWN' }, /refused \(InvalidAccessKeyId/],
    ['a wrong secret', { AWS_SECRET_ACCESS_KEY: 'not-it' }, /refused \(SignatureDoesNotMatch/],
    ['a wrong token', { AWS_SESSION_TOKEN: 'stale-token' }, /credentials were refused/],
    ['no credentials', { AWS_ACCESS_KEY_ID: undefined }, /no AWS credentials could be loaded/],
  ])('%s', async (_name, variables, message) => {
    const [db, { s3 }] = await Promise.all([expired(), freshBucket()]);
    setEnv(variables);
    await expectRefusal(db, s3, 'CONFIG', message);
  });

  test('a credentials file that has been put right is read again', async () => {
    const [db, { s3, env }] = await Promise.all([expired(), freshBucket()]);
    const profile = (secret) =>
      `[default]\naws_access_key_id=${env.AWS_ACCESS_KEY_ID}\naws_secret_access_key=${secret}\n`;
    const file = writeScratchFile('credentials', profile('not-it'));
    setEnv({ AWS_ACCESS_KEY_ID: undefined, AWS_SHARED_CREDENTIALS_FILE: file });
    await expectRefusal(db, s3, 'CONFIG', /credentials were refused/);
    writeFileSync(file, profile(env.AWS_SECRET_ACCESS_KEY));
    await rotatorAt(db, NOW, policyOf(s3)).prune();
    expect(await names(db)).toEqual([]);
  });

  test.each([
    ['a missing bucket', () => ({ bucket: 'absent' }), 2, /"absent" does not exist/],
    [
      'an endpoint without TLS',
      ({ endpoint }) => ({ endpoint: endpoint.replace('http', 'https') }),
      2,
      /TLS failed/,
    ],
    [
      'a closed port',
      (_s3, closed) => ({ endpoint: closed }),
      1,
      /connection failed \(ECONNREFUSED/,
    ],
  ])('%s is one line from the command', async (_name, change, exitCode, message) => {
    const [db, { s3 }] = await Promise.all([expired(), freshBucket()]);
    const { relay } = await relayed(s3);
    relay.stop();
    const file = fileFor({ ...s3, ...change(s3, relay.endpoint) });
    const { code, stderr } = await cli(db, ['prune', '--config', file], {
      env: { AWS_MAX_ATTEMPTS: '1' },
    });
    expect([code, stderr.trim().split('\n')]).toEqual([exitCode, [expect.stringMatching(message)]]);
    expect(await names(db)).toEqual([ARCHIVE]);
  });

  test('a key with a line break is refused, and not quoted', async () => {
    const [db, { s3 }] = await Promise.all([expired(), freshBucket()]);
    const env = { AWS_ACCESS_KEY_ID: 'hunter2\n' };
    const { child } = startCli(['prune', '--config', fileFor(s3), '--uri', db.uri], { env });
    const [message] = await once(child.stderr, 'data');
    expect(message).toContain('credentials were refused');
    expect(message).not.toContain('hunter2');
  });

  test.each(['PutObject', 'GetObject', 'ListBucketMultipartUploads'])(
    'a user without s3:%s',
    async (action) => {
      const [db, { s3, uploads }] = await Promise.all([expired(), freshBucket()]);
      setEnv(await userWith(leastPolicy(s3, `s3:${action}`)));
      await expectRefusal(db, s3, 'EXPORT', new RegExp(`denied.*Allow s3:${action} `));
      const { series } = await rotatorAt(db, NOW, policyOf(s3)).check();
      expect(JSON.stringify(series)).toContain(`Allow s3:${action} `);
      expect(await uploads()).toEqual([]);
    },
  );

  test('a wrong region, and a server that throttles', async () => {
    const settings = { MINIO_SITE_REGION: 'eu-west-1', MINIO_API_REQUESTS_MAX: '1' };
    const [db, server] = await Promise.all([expired(), startServer('s3', settings)]);
    afterTest(server.stop);
    setEnv({ ...server.env, AWS_MAX_ATTEMPTS: '1' });
    const admin = await adminClient(server, 'eu-west-1');
    await admin.createBucket({ Bucket: 'archive' });
    const s3 = { bucket: 'archive', endpoint: server.endpoint, region: 'eu-west-1' };
    await expectRefusal(db, { ...s3, region: 'us-west-2' }, 'CONFIG', /s3.region to eu-west-1/);

    // An upload that does not end takes the server's only place.
    const Body = new PassThrough();
    const busy = admin.putObject({ Bucket: 'archive', Key: 'busy', Body, ContentLength: MB });
    await new Promise((resolve) => Body.write(Buffer.alloc(MB - 1), resolve));
    while (await admin.headBucket({ Bucket: 'archive' }).catch(() => false));
    await expectRefusal(db, s3, 'EXPORT', /throttling/);
    Body.end('.');
    await busy;
  });

  test('a link that breaks in mid-upload drops nothing, and the next run aborts the upload', async () => {
    const [db, bucket] = await Promise.all([expired(9), freshBucket()]);
    const { relay, s3 } = await relayed(bucket.s3);
    setEnv({ AWS_MAX_ATTEMPTS: '2' });
    let isDown = false;
    relay.cuts = ({ sent }) => (isDown ||= sent > 4 * MB);
    await expectRefusal(db, s3, 'EXPORT', /Cannot write to .*bson.gz .*connection failed/);
    expect([await bucket.keys(), (await bucket.uploads()).length]).toEqual([[], 1]);
    relay.cuts = undefined;
    await rotatorAt(db, NOW, policyOf(s3)).prune();
    expect([await names(db), await bucket.uploads()]).toEqual([[], []]);
  });

  test.each([
    ['drops the archive', {}, []],
    ['has no drop to make', { retention: undefined }, [ARCHIVE]],
  ])('after a kill in mid-upload, a run that %s leaves no upload', async (_name, change, left) => {
    const [db, bucket] = await Promise.all([expired(9), freshBucket()]);
    const { relay, s3 } = await relayed(bucket.s3);
    const { child, result } = startCli(['prune', '--config', fileFor(s3), '--uri', db.uri]);
    relay.cuts = ({ request }) => request.includes('partNumber=2') && child.kill('SIGKILL');
    await result;
    expect([await bucket.keys(), (await bucket.uploads()).length]).toEqual([[], 1]);
    relay.cuts = undefined;
    await expireLeases(db);
    await rotatorAt(db, NOW, { ...policyOf(s3), ...change }).prune();
    expect([await names(db), await bucket.uploads()]).toEqual([left, []]);
  });

  test.each([
    ['a part', 9, ({ sent }) => sent > MB],
    [
      'the answer to the start',
      9,
      ({ request, received }) => /^POST.*uploads/.test(request) && received > 0,
    ],
    [
      'the answer to the end',
      9,
      ({ request, received }) => /^POST.*uploadId/.test(request) && received > 0,
    ],
    [
      'the answer to a small object',
      1,
      ({ request, received }) => /^PUT/.test(request) && received > 0,
    ],
    ['a download', 9, ({ received }) => received > MB],
  ])('one cut, in %s, does no harm', async (_name, megabytes, when) => {
    const bucket = await freshBucket();
    const { relay, s3 } = await relayed(bucket.s3);
    const [blobs, bytes] = [await s3Blobs(s3, 'a/'), randomBytes(megabytes * MB)];
    relay.cuts = cutOnce(when);
    await put(blobs, 'b', bytes);
    expect((await buffer(blobs.get('b'))).equals(bytes)).toBe(true);
    expect([relay.cuts.hasCut, await bucket.uploads()]).toEqual([true, []]);
  });

  test.each([1, 9 * MB])(
    '%d bytes do not replace what appeared at the last moment',
    async (size) => {
      const { s3, write, read } = await freshBucket();
      const upload = new Upload(await openBucket(s3), 'a');
      await upload.stage([Buffer.alloc(size)]);
      await write('a', 'theirs');
      await expect(upload.commit()).rejects.toThrow('another process has written it');
      expect(String(await read('a'))).toBe('theirs');
    },
  );

  test('a source that fails in mid-upload leaves no upload', async () => {
    const { s3, keys, uploads } = await freshBucket();
    function* chunks() {
      yield Buffer.alloc(9 * MB);
      throw new Error('the cursor was killed');
    }
    await expect(
      (await s3Blobs(s3, 'a/')).putIfAbsent([{ key: 'b', chunks: chunks() }], writer),
    ).rejects.toThrow('the cursor was killed');
    expect([await keys(), await uploads()]).toEqual([[], []]);
  });

  test('versioning is told, or unknown to a user who may not ask', async () => {
    const [plain, versioned] = [await freshBucket(), await freshBucket({ versioned: true })];
    const ask = async ({ s3 }) => (await s3Blobs(s3, 'a/')).keepsVersions();
    expect([await ask(plain), await ask(versioned)]).toEqual([false, true]);
    setEnv(await userWith(leastPolicy(versioned.s3, 's3:GetBucketVersioning')));
    expect(await ask(versioned)).toBeUndefined();
  });

  test('a listing goes past 1,000 keys, and not into other folders', async () => {
    const { s3, write } = await freshBucket();
    const keys = Array.from({ length: 1001 }, (_, n) => String(n)).sort();
    for (const batch of [['../ab/c', 'deeper/c'], keys])
      await Promise.all(batch.map((key) => write(`a/${key}`.replace('a/../', ''), 'x')));
    expect(await (await s3Blobs(s3, 'a/')).list()).toEqual(keys);
  });

  // MinIO has no such storage class, so these answers come from a server of the test's own.
  test.each([
    [403, '<Error><Code>InvalidObjectState</Code></Error>', /Glacier. Thaw it/],
    [502, '<html><body>Bad gateway<br></body></html>', /not that of an S3 server/],
  ])('an answer of %d is explained', async (status, body, message) => {
    const { s3 } = await freshBucket();
    const server = createServer((_request, response) => response.writeHead(status).end(body));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    afterTest(() => server.close().closeAllConnections());
    setEnv({ AWS_MAX_ATTEMPTS: '1' });
    const blobs = await s3Blobs(
      { ...s3, endpoint: `http://127.0.0.1:${server.address().port}` },
      'a/',
    );
    await expect(text(blobs.get('b'))).rejects.toThrow(message);
  });
});
