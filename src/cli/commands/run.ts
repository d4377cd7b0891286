import { once } from 'node:events';
import { chooseSeries } from '../../config/choose.js';
import { parseConfig } from '../../config/schema.js';
import { stopSignal, type Invocation } from '../invocation.js';
import { maintain } from '../maintenance.js';
import { EXIT } from '../output.js';

export async function run(invocation: Invocation): Promise<number> {
  const { args, db, input, hasFile, collection } = invocation;
  if (args.once || args.dryRun)
    return maintain(invocation, (rotator, options) => rotator.runOnce(options));

  const stopped = once(stopSignal(), 'abort');
  const { http, series } = parseConfig(input, hasFile);
  const [{ Daemon }, { daemonLogger }] = await Promise.all([
    import('../../daemon/daemon.js'),
    import('../../daemon/logger.js'),
  ]);
  const logger = daemonLogger();
  const daemon = new Daemon(db, { http, series: chooseSeries(series, collection) }, { logger });
  try {
    await Promise.race([stopped, daemon.start().then(() => stopped)]);
    logger.info('stopping once the current step is done');
  } finally {
    await daemon.stop();
  }
  return EXIT.done;
}
