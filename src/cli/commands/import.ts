import { createReadStream } from 'node:fs';
import { access, constants, stat } from 'node:fs/promises';
import { chooseOne } from '../../config/choose.js';
import { messageOf, RotateError } from '../../errors.js';
import { importInto } from '../../ingest/import-into.js';
import type { Rejection } from '../../ingest/import.js';
import type { Source } from '../../ingest/replay.js';
import { maintainerFor } from '../../rotator.js';
import { formatNumber, plural, printable } from '../../text.js';
import { stopSignal, type Invocation } from '../invocation.js';
import { configuredSeries } from '../maintenance.js';
import { EXIT, print, printJson, warn } from '../output.js';
import { ProgressDisplay } from '../progress.js';

const MOST_LISTED = 1000;

async function toSource(name: string): Promise<Source> {
  if (name === '-') return { name: 'stdin', open: () => process.stdin };
  try {
    const info = await stat(name);
    if (info.isDirectory()) throw new Error('it is a directory');
    await access(name, constants.R_OK);
    return {
      name,
      size: info.size || undefined,
      open: () => createReadStream(name),
    };
  } catch (cause) {
    throw new RotateError(
      'USAGE',
      `Cannot read ${name}: ${messageOf(cause)}. Nothing was imported; name files, or - for standard input.`,
    );
  }
}

export async function run(invocation: Invocation): Promise<number> {
  const { db, args } = invocation;
  const { dryRun = false, writeConcern } = args;
  const sources = await Promise.all(args.files!.map(toSource));
  const config = chooseOne(configuredSeries(invocation));
  const signal = stopSignal();
  signal.addEventListener('abort', () => process.stdin.destroy());
  const progress = new ProgressDisplay();
  const rejections: Rejection[] = [];

  const report = await importInto(
    maintainerFor(db, config, { signal, onProgress: progress.show }),
    sources,
    {
      dryRun,
      omit:
        args.omit
          ?.split(',')
          .map((field) => field.trim())
          .filter(Boolean) ?? [],
      w: writeConcern
        ? writeConcern === 'majority'
          ? writeConcern
          : Number(writeConcern)
        : db.writeConcern?.w,
      onRejection(rejection) {
        warn(`${rejection.file}:${rejection.line}: ${rejection.reason}`);
        if (rejections.length < MOST_LISTED) rejections.push(rejection);
      },
    },
  ).finally(() => progress.stop());

  const { imported, alreadyThere, rejected, collections, notes } = report;
  if (args.json) await printJson({ dryRun, ...report, rejections });
  else {
    await print(
      `${dryRun ? 'would import' : 'imported'} ${plural(imported, 'document')}; ${formatNumber(alreadyThere)} already there; ${plural(rejected, 'line')} rejected`,
      ...Object.entries(collections).map(
        ([name, documents]) => `  ${printable(name)}: ${formatNumber(documents)}`,
      ),
      ...notes.map(printable),
    );
  }
  if (signal.aborted)
    throw new RotateError('FAILED', 'Stopped before the end. Run it again to add the rest.');
  return rejected > 0 ? EXIT.needsPerson : EXIT.done;
}
