import * as z from 'zod';
import { RotateError } from '../errors.js';
import { DatabaseTemplate, isSystemDatabase } from '../model/database-names.js';

const HELP = 'write a list of names, in which * is the only wildcard, like [tenant_*, shared]';

const pattern = z
  .string(`${HELP}; put a number in quotes`)
  .regex(/^[^/\\. "$\0,?[\]]{1,63}$/, HELP)
  .refine((name) => !isSystemDatabase(name), 'admin, config and local are never served');

export const databasePatterns = z.preprocess(
  (value: string | string[]) => (typeof value === 'string' ? [value] : value),
  z.array(pattern, HELP).min(1, HELP).max(10_000),
);

/** Each database's exports must have a place of their own. Files have: a folder of its name. */
export function refuseSharedExports(
  series: string,
  { database, sourceDatabase }: { database?: string; sourceDatabase?: string } = {},
): void {
  const fault =
    sourceDatabase !== undefined
      ? `exportTo.sourceDatabase of "${series}" would give every database the same exports. Remove it, or name one database with db`
      : database !== undefined &&
        !new DatabaseTemplate(database).isPerDatabase &&
        `every database would export "${series}" to the same collections. Put {db} in exportTo.database, like ${database}-{db}`;
  if (fault) throw new RotateError('CONFIG', `Bad configuration: with databases, ${fault}.`);
}
