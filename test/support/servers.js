import { fork } from 'node:child_process';
import { once } from 'node:events';

/** A private deployment or, for 's3', an S3 server. It lasts until `stop` or until this process ends. */
export async function startServer(topology, options = {}) {
  const child = fork('test/support/server.js', [JSON.stringify({ topology, options })], {
    execArgv: [],
  });
  const exited = once(child, 'exit');
  const [server] = await Promise.race([once(child, 'message'), exited]);
  if (!server?.directory) throw new Error(`The ${topology} deployment did not start`);
  return {
    ...server,
    /** Lets this process end while the deployment runs. */
    unref() {
      child.unref();
      child.channel.unref();
    },
    async stop() {
      child.disconnect();
      await exited;
    },
  };
}
