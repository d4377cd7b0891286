import type { Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { DatabaseTemplate } from '../model/database-names.js';
import { Naming } from '../model/naming.js';
import { Calendar, type Unit } from '../model/period.js';

/* Settings that are valid one by one, but not together. */

/** What these checks read of a rotating series. */
interface Rotating {
  period: Unit;
  nameFormat?: string;
  view?: string;
  compression: string;
  options: Document;
  retention?: { periods?: number };
  exportTo?: { keepPeriods?: number; database?: string; sourceDatabase?: string };
}

function refuse(fault: string): never {
  throw new RotateError('CONFIG', `Bad configuration: ${fault}`);
}

/** Two series, or a series and a view, must never share a collection name. */
export function refuseSharedNames(
  series: string[],
  rotating: (Rotating & { name: string })[],
): void {
  const names = [...series, ...rotating.flatMap(({ view }) => view ?? [])];
  const namings = rotating.map(
    ({ name, period, nameFormat }) => new Naming(name, new Calendar(period, 'UTC'), { nameFormat }),
  );
  for (const one of namings.filter(({ isDefault }) => !isDefault)) {
    const rival = namings.find((other) => other !== one && one.overlaps(other));
    if (rival)
      refuse(
        `the archives of "${one.live}" and of "${rival.live}" could have the same name. Choose another nameFormat for one of them.`,
      );
  }
  for (const [position, name] of names.entries()) {
    const owner = namings.find((other) => other.live !== name && other.parse(name));
    if (owner || names.indexOf(name) !== position) {
      const use = owner ? `the name of an archive of "${owner.live}"` : 'used twice';
      refuse(`"${name}" is ${use}. Choose another name.`);
    }
  }
}

/** An export must not be due for deletion while its archive is still kept. */
export function refuseShortKeep(name: string, { retention, exportTo }: Rotating): void {
  const [kept, retained] = [exportTo?.keepPeriods ?? Infinity, retention?.periods ?? 0];
  if (kept < retained)
    refuse(
      `exportTo.keepPeriods of "${name}" is ${kept}, which is below its retention of ${retained}. Both count back from the current period, so make keepPeriods at least ${retained}.`,
    );
}

export function refuseTwoCompressors(name: string, { compression, options }: Rotating): void {
  const own = JSON.stringify([options.storageEngine, options.indexOptionDefaults]);
  if (compression === 'zstd' && /block_compressor\s*[=:](?![\s\\"]*zstd)/.test(own))
    refuse(
      `"${name}" has compression: zstd, and another block_compressor under options. Remove one of them.`,
    );
}

/** With `databases`, each one's exports need a place of their own. Files get a folder of its name. */
export function refuseSharedExports(name: string, { exportTo }: Rotating): void {
  const { database, sourceDatabase } = exportTo ?? {};
  if (sourceDatabase !== undefined)
    refuse(
      `with databases, exportTo.sourceDatabase of "${name}" would give every database the same exports. Remove it, or name one database with db.`,
    );
  if (database !== undefined && !new DatabaseTemplate(database).isPerDatabase)
    refuse(
      `with databases, every database would export "${name}" to the same collections. Put {db} in exportTo.database, like ${database}-{db}.`,
    );
}
