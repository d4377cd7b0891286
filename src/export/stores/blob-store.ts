import { RotateError } from '../../errors.js';

export type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

export interface NewBlob {
  key: string;
  /** Where a store may keep it until it is whole. */
  draftKey: string;
  /** To be read only after the blobs before it. */
  chunks: Chunks;
}

export interface Writer {
  /** Throws if another writer has taken over. */
  renew(): Promise<void>;
}

/** `start` is the first byte, and `end` the one after the last. */
export interface ByteRange {
  start: number;
  end: number;
}

export class MissingBlobError extends RotateError {
  constructor(location: string) {
    super('FAILED', `${location} is missing.`);
  }
}

/** Private, durable files by key, in one directory or under one prefix. */
export interface BlobStore {
  /** The path or URL of a key. */
  locate(key: string): string;
  has(key: string): Promise<boolean>;
  /** The blobs appear in order, each whole. Throws if a key is in use or the writer was replaced. */
  putIfAbsent(blobs: NewBlob[], writer: Writer): Promise<void>;
  /** Throws a MissingBlobError if there is no such key. A range ends early where the blob does. */
  get(key: string, range?: ByteRange): AsyncIterable<Buffer>;
  list(): Promise<string[]>;
  /** Also ends an unfinished upload of the key. The key need not exist. */
  delete(key: string): Promise<void>;
  checkWritable(): Promise<void>;
  /** Whether what is deleted lives on as an old version. Undefined if the store will not say. */
  keepsVersions?(): Promise<boolean | undefined>;
}
