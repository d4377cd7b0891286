import { RotateError } from '../errors.js';
import type { SeriesConfig } from './schema.js';

export interface Selection {
  /** With `databases`: only this database. */
  db?: string;
  /** Only this series. */
  collection?: string;
}

function names(configs: SeriesConfig[]): string {
  return configs.map(({ name }) => name).join(', ');
}

/** The named series, or all of them. */
export function chooseSeries(configs: SeriesConfig[], name?: string): SeriesConfig[] {
  const chosen = configs.filter((config) => name === undefined || config.name === name);
  if (chosen.length > 0) return chosen;
  throw new RotateError(
    'USAGE',
    `"${name}" is not in the configuration. Choose one of ${names(configs)}.`,
  );
}

/** The named series, or the only one, or the only one that rotates. */
export function chooseOne(configs: SeriesConfig[], name?: string): SeriesConfig {
  const chosen = chooseSeries(configs, name);
  const [only, another] =
    chosen.length > 1 ? chosen.filter(({ policy }) => policy === 'rotate') : chosen;
  if (only && !another) return only;
  throw new RotateError(
    'USAGE',
    `Say which series is meant, with --collection: ${names(configs)}.`,
  );
}
