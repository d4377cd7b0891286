import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { readManifest, writeManifest } from '../../src/export/manifest.js';

/** Makes an export in a directory look as 0.1.0 left it. `stem` is its path without the endings. */
export function removeIndex(stem) {
  const { index, ...manifest } = readManifest(readFileSync(`${stem}.manifest.json`, 'utf8'));
  writeFileSync(`${stem}.manifest.json`, writeManifest(manifest));
  rmSync(`${stem}.blocks`);
}
