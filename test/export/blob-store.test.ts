import { describe, expect, test } from '@jest/globals';
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { MissingBlobError } from '../../src/export/stores/blob-store.js';
import { directoryBlobs } from '../../src/export/stores/directory.js';
import { s3Blobs } from '../../src/export/stores/s3/blobs.js';
import { scratchFolder } from '../support/database.js';
import { freshBucket, hasS3 } from '../support/s3.js';

const writer = { renew: () => Promise.resolve() };
const blob = (key, ...chunks) => ({
  key,
  draftKey: `${key}.draft`,
  chunks: chunks.map((chunk) => Buffer.from(chunk)),
});

const stores = {
  directory: async () => directoryBlobs(join(scratchFolder(), 'logs')),
  ...(hasS3 && { s3: async () => s3Blobs((await freshBucket()).s3, 'a b+é/logs/') }),
};

describe.each(Object.entries(stores))('%s', (_kind, open) => {
  test('blobs are put, listed, read whole or by range, and deleted', async () => {
    const blobs = await open();
    expect(await blobs.list()).toEqual([]);
    await blobs.putIfAbsent([blob('a', '012', '345'), blob('a%2Fb')], writer);
    expect((await blobs.list()).sort()).toEqual(['a', 'a%2Fb']);
    expect([await text(blobs.get('a')), await text(blobs.get('a%2Fb'))]).toEqual(['012345', '']);
    const range = (start, end) => text(blobs.get('a', { start, end }));
    expect(await Promise.all([range(1, 4), range(4, 9), range(2, 2), range(7, 9)])).toEqual([
      '123',
      '45',
      '',
      '',
    ]);
    await blobs.delete('a');
    await blobs.delete('a');
    expect([await blobs.has('a'), await blobs.has('a%2Fb')]).toEqual([false, true]);
    await expect(text(blobs.get('a'))).rejects.toEqual(new MissingBlobError(blobs.locate('a')));
  });

  test.each([2 ** 23, 2 ** 24, 2 ** 24 + 2 ** 23 + 1])('%d bytes come back', async (size) => {
    const blobs = await open();
    const bytes = randomBytes(size);
    await blobs.putIfAbsent([blob('a', bytes.subarray(0, 77), bytes.subarray(77))], writer);
    expect((await buffer(blobs.get('a'))).equals(bytes)).toBe(true);
  });

  test('a key that is in use fails the whole put, and leaves no draft', async () => {
    const blobs = await open();
    await blobs.putIfAbsent([blob('b', 'old')], writer);
    await expect(blobs.putIfAbsent([blob('a', 'new'), blob('b', 'new')], writer)).rejects.toThrow(
      'another export',
    );
    expect([await blobs.list(), await text(blobs.get('b'))]).toEqual([['b'], 'old']);
  });

  test('a writer that was replaced stores nothing', async () => {
    const blobs = await open();
    const renew = () => Promise.reject(new Error('replaced'));
    await expect(blobs.putIfAbsent([blob('a', 'mine')], { renew })).rejects.toThrow('replaced');
    expect(await blobs.has('a')).toBe(false);
    await blobs.putIfAbsent([blob('a', 'later')], writer);
    expect([await blobs.list(), await text(blobs.get('a'))]).toEqual([['a'], 'later']);
  });
});
