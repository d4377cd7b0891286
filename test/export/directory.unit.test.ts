import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { directoryBlobs } from '../../src/export/stores/directory.js';

const writer = { renew: () => Promise.resolve() };
const blob = (key, contents) => ({
  key,
  draftKey: `${key}.draft`,
  chunks: [Buffer.from(contents)],
});

let root, blobs;
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), 'mongo-rotate-'));
  blobs = directoryBlobs(join(root, 'logs'));
});
afterEach(() => rmSync(root, { recursive: true }));

test('a writer that was replaced stores nothing, and spares the drafts of the next', async () => {
  const renew = () => {
    writeFileSync(blobs.locate('a.draft'), 'theirs');
    return Promise.reject(new Error('replaced'));
  };
  await expect(blobs.putIfAbsent([blob('a', 'mine')], { renew })).rejects.toThrow('replaced');
  expect(await blobs.list()).toEqual(['a.draft']);
  await blobs.putIfAbsent([blob('a', 'later')], writer);
  expect([await blobs.list(), await text(blobs.get('a'))]).toEqual([['a'], 'later']);
});
