// Real MongoDB servers and tools for the demo, the tests and the benchmark.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import which from 'which';

const DEFAULT_VERSION = '8.0';
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'mongo-rotate');

function onPath(program) {
  return which.sync(program, { nothrow: true }) ?? undefined;
}

/** A program from a conda-forge package, or undefined where there is no micromamba. */
function fromConda(spec, program) {
  const prefix = join(CACHE, spec.replace('=', '-'));
  const path = join(prefix, 'bin', program);
  if (existsSync(path)) return path;
  if (!onPath('micromamba')) return undefined;
  process.stderr.write(`Installing ${spec} from conda-forge into ${prefix}\n`);
  execFileSync('micromamba', ['create', '-q', '-y', '-p', prefix, '-c', 'conda-forge', spec], {
    stdio: ['ignore', 2, 2],
  });
  return path;
}

/** MONGOD names a binary and MONGODB_VERSION a release. With neither, one on PATH will do. */
export function serverSource() {
  const { MONGOD, MONGODB_VERSION } = process.env;
  const version = MONGODB_VERSION || DEFAULT_VERSION;
  const mongod = MONGOD
    ? which.sync(MONGOD)
    : (!MONGODB_VERSION && onPath('mongod')) || fromConda(`mongodb=${version}`, 'mongod');
  return mongod
    ? { binDir: dirname(mongod) }
    : { version: `${version}.x`.split('.', 3).join('.'), downloadDir: CACHE };
}

/** Debian's promtool, unpacked and not installed. conda-forge's prometheus does not include it. */
function promtoolFromDebian() {
  const prefix = join(CACHE, 'promtool');
  const path = join(prefix, 'usr', 'bin', 'promtool');
  if (!existsSync(path) && onPath('apt-get')) {
    mkdirSync(prefix, { recursive: true });
    const download = 'apt-get -qq download promtool || apt-get -qq download prometheus';
    spawnSync('sh', ['-c', `(${download}) && dpkg-deb -x *.deb .; rm -f *.deb`], { cwd: prefix });
  }
  return existsSync(path) ? path : undefined;
}

const PACKAGES = { minio: 'minio-server', mc: 'minio-client' };
const unavailable = new Set();

/** conda-forge lacks some packages on some platforms. */
function toolFromConda(name) {
  try {
    return unavailable.has(name) ? undefined : fromConda(PACKAGES[name] ?? 'mongo-tools', name);
  } catch {
    unavailable.add(name);
    return undefined;
  }
}

/** promtool, minio, mc or a MongoDB tool such as mongodump, or undefined if it cannot be had. CI skips no test, so there it throws. */
export function findTool(name) {
  // The mc on PATH is more likely to be Midnight Commander.
  const installed = name === 'mc' ? onPath('mcli') : onPath(name);
  const path = installed ?? (name === 'promtool' ? promtoolFromDebian() : toolFromConda(name));
  if (!path && process.env.CI) throw new Error(`CI needs ${name}; see CONTRIBUTING.md.`);
  return path;
}

/** Starts a private deployment on loopback. `topology` is standalone, replset or sharded. */
export async function startMongo(topology, { args = [], logsToFile = false, ...options } = {}) {
  // Loaded here, as Jest cannot load it and its tests use the rest of this file.
  const { MongoCluster } = await import('@mongodb-js/mongodb-runner');
  const directory = mkdtempSync(join(tmpdir(), 'mongo-rotate-'));
  const common = [
    '--bind_ip',
    '127.0.0.1',
    '--quiet',
    '--slowms',
    '60000',
    '--setParameter',
    'enableTestCommands=1',
  ];
  const cluster = await MongoCluster.start({
    topology,
    secondaries: 0,
    tmpDir: directory,
    logDir: logsToFile ? directory : undefined,
    args: [...common, ...args],

    ...serverSource(),
    ...options,
  });
  return {
    cluster,
    directory,
    uri: cluster.connectionString,
    async stop() {
      await cluster.close();
      rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

export function withDatabase(uri, database) {
  return uri.replace(/\/(\?|$)/, `/${database}$1`);
}
