// Tests set fail points and server parameters, so each Jest worker has servers of its own.
import { TestEnvironment } from 'jest-environment-node';
import { startServer } from './servers.js';

let started;

async function start(topology) {
  const server = await startServer(topology, { args: ['--setParameter', 'ttlMonitorSleepSecs=1'] });
  server.unref();
  return server.uri;
}

export default class WithServers extends TestEnvironment {
  async setup() {
    await super.setup();
    const { env } = this.global.process;
    started ??= Promise.all([start('replset'), start('standalone')]);
    [env.REPLICA_SET_URI, env.STANDALONE_URI] = await started;
  }
}
