import * as z from 'zod';
import { isSystemDatabase } from '../model/database-names.js';

const HELP = 'write a list of names, in which * is the only wildcard, like [tenant_*, shared]';

const pattern = z
  .string(`${HELP}; put a number in quotes`)
  .regex(/^[^/\\. "$\0,?[\]]{1,63}$/, HELP)
  .refine((name) => !isSystemDatabase(name), 'admin, config and local are never served');

export const databasePatterns = z.preprocess(
  (value: string | string[]) => (typeof value === 'string' ? [value] : value),
  z.array(pattern, HELP).min(1, HELP).max(10_000),
);
