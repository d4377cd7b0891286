import type { Db, MongoDBNamespace } from 'mongodb';

/** The driver exports the type of a cursor's `namespace`, but not its class. */
export function namespaceOf(db: Db, name: string): MongoDBNamespace {
  return (db.collection(name) as unknown as { fullNamespace: MongoDBNamespace }).fullNamespace;
}
