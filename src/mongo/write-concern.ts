import type { Db, Document, CommandOperationOptions } from 'mongodb';
import { driverOf } from './driver.js';

/** The write concern of a call, or else of its database, for a command. `command()` inherits none. */
export function writeConcernOf(
  db: Db,
  options: Pick<CommandOperationOptions, 'writeConcern'>,
): Document | undefined {
  const { WriteConcern } = driverOf(db);
  const concern = WriteConcern.fromOptions(options) ?? db.writeConcern;
  return concern && (WriteConcern.apply({}, concern).writeConcern as Document);
}
