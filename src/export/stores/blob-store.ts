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

/** Private, durable files by key, in one directory or under one prefix. */
export interface BlobStore {
  /** The path or URL of a key. */
  locate(key: string): string;
  has(key: string): Promise<boolean>;
  /** The blobs appear in order, each whole. Throws if a key is in use or the writer was replaced. */
  putIfAbsent(blobs: NewBlob[], writer: Writer): Promise<void>;
  /** `start` is the first byte, and `end` the one after the last. */
  get(key: string, range?: { start: number; end: number }): AsyncIterable<Buffer>;
  list(): Promise<string[]>;
  delete(key: string): Promise<void>;
  checkWritable(): Promise<void>;
}
