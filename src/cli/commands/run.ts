import { once } from 'node:events';
import { chooseSeries } from '../../config/choose.js';
import { parseConfig } from '../../config/schema.js';
import { keepHeapSmall } from '../../daemon/heap.js';
import { RotateError } from '../../errors.js';
import { matchingDatabases } from '../../model/database-names.js';
import { stopSignal, type Invocation } from '../invocation.js';
import { maintain } from '../maintenance.js';
import { EXIT } from '../output.js';

export async function run(invocation: Invocation): Promise<number> {
  const { args, db, input, hasFile, collection, tenant } = invocation;
  if (args.once || args.dryRun)
    return maintain(invocation, (rotator, options) => rotator.runOnce(options));

  const stopped = once(stopSignal(), 'abort');
  const { http, series, databases } = parseConfig(input, hasFile);
  if (tenant !== undefined && matchingDatabases([tenant], databases!).length === 0)
    throw new RotateError(
      'USAGE',
      `"${tenant}" is not among ${databases!.join(', ')}. Check its name.`,
    );
  const [{ Daemon }, { daemonLogger }] = await Promise.all([
    import('../../daemon/daemon.js'),
    import('../../daemon/logger.js'),
  ]);
  keepHeapSmall();
  const logger = daemonLogger();
  const daemon = new Daemon(
    db,
    {
      http,
      series: chooseSeries(series, collection),
      databases: tenant === undefined ? databases : [tenant],
    },
    { logger },
  );
  try {
    await Promise.race([stopped, daemon.start().then(() => stopped)]);
    logger.info('stopping once the current step is done');
  } finally {
    await daemon.stop();
  }
  return EXIT.done;
}
