function compressorOf({ creationString }) {
  return /block_compressor="?(\w*)/.exec(creationString)[1] || 'none';
}

/** What WiredTiger itself uses, on every shard: for the documents, then for the indexes. */
export async function compressorsOf(db, name) {
  const shards = await db
    .collection(name)
    .aggregate([{ $collStats: { storageStats: {} } }])
    .toArray();
  const distinct = (tables) => [...new Set(tables.map(compressorOf))].join();
  return [
    distinct(shards.map(({ storageStats }) => storageStats.wiredTiger)),
    distinct(shards.flatMap(({ storageStats }) => Object.values(storageStats.indexDetails))),
  ];
}
