import { hash } from 'node:crypto';
import type { TimeFormat } from '../model/time-codec.js';
import { checkFormat } from '../series/state.js';
import type { IndexSummary } from './blocks/format.js';
import type { Contents } from './contents.js';

const MANIFEST_FORMAT = 1;

export interface Manifest extends Contents {
  database: string;
  /** Tells whose it is under any name format. Absent for an export made by 0.1.0. */
  series?: string;
  collection: string;
  period: string;
  timeField: string;
  /** Absent for `date`. */
  timeFormat?: TimeFormat;
  /** For `iso`: the zone in which `oldest` and `newest` were read. */
  timezone?: string;
  oldest?: string;
  newest?: string;
  exportedAt: string;
  /** The UUID of the archive. Absent for an export made by 0.1.0. */
  source?: string;
  /** By file name, for an export in the dump format. */
  sha256?: Record<string, string>;
  /** Absent for a copy in a database, and for an export made by 0.1.0. */
  index?: IndexSummary;
  /** Raised by each erasure. */
  generation?: number;
}

export function writeManifest(manifest: Manifest): string {
  const body = { format: MANIFEST_FORMAT, ...manifest };
  return `${JSON.stringify({ ...body, checksum: hash('sha256', JSON.stringify(body)) }, null, 2)}\n`;
}

export function readManifest(text: string): Manifest {
  const { checksum, ...body } = JSON.parse(text.trim()) as Manifest & {
    format: unknown;
    checksum: unknown;
  };
  checkFormat('Its manifest', body.format, MANIFEST_FORMAT);
  if (checksum !== hash('sha256', JSON.stringify(body)))
    throw new Error('its manifest has been altered');
  return body;
}
