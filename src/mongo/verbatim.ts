import { Db, ObjectId, type Document } from 'mongodb';
import { RAW_BATCHES } from './batch-cursor.js';
import {
  asNumber,
  decodeScalar,
  elementsOf,
  mayBeNumeric,
  orderedDocument,
  TYPE,
  type Element,
} from './exact.js';
import { rawCursor } from './raw.js';

/** Field names recur, and comparing bytes costs far less than making a string. */
const recentNames = new Array<string>(1024).fill('');

function nameOf(bytes: Buffer, element: Element): string {
  const [at, length] = [element[1], element[2]];
  const hash = (bytes[at]! * 31 + bytes[at + length - 1]! * 7 + length * 131) % recentNames.length;
  const name = recentNames[hash]!;
  let same = 0;
  while (same < length && bytes[at + same]! < 128 && bytes[at + same] === name.charCodeAt(same))
    same++;
  if (same === length && name.length === length) return name;
  return (recentNames[hash] = bytes.toString('utf8', at, at + length));
}

function valueOf(bytes: Buffer, element: Element): unknown {
  const { 0: type, 3: at, 4: length } = element;
  switch (type) {
    case TYPE.long:
      return asNumber(decodeScalar(bytes, element));
    case TYPE.object:
      return decodeVerbatim(bytes, at);
    case TYPE.array:
      return elementsOf(bytes, at).map((one) => valueOf(bytes, one));
    case TYPE.symbol:
      return String(decodeScalar(bytes, element));
    case TYPE.undefined:
      return { $undefined: true };
    case TYPE.dbPointer: {
      const idAt = at + length - 12;
      const $id = new ObjectId(bytes.subarray(idAt, at + length));
      return { $dbPointer: { $ref: bytes.toString('utf8', at + 4, idAt - 1), $id } };
    }
    default:
      return decodeScalar(bytes, element);
  }
}

/** Decodes for printing, as fast as the driver does, but keeps key order, doubles and far dates. */
export function decodeVerbatim(bytes: Buffer, at = 0): Document {
  const elements = elementsOf(bytes, at);
  const document: Document = {};
  for (const element of elements) {
    const name = nameOf(bytes, element);
    // A plain object would reorder a numeric name, and treat __proto__ as its prototype.
    if (mayBeNumeric(name) || name === '__proto__') {
      const rest = elements
        .slice(elements.indexOf(element))
        .map((one) => [nameOf(bytes, one), valueOf(bytes, one)] as const);
      return orderedDocument([...Object.entries(document), ...rest]);
    }
    document[name] = valueOf(bytes, element);
  }
  return document;
}

/** A handle whose command cursors decode with `decodeVerbatim`, unless they are asked for bytes. */
export class VerbatimDb extends Db {
  constructor(db: Db) {
    super(db.client, db.databaseName, db.options);
  }

  override async command(...[command, options]: Parameters<Db['command']>): Promise<Document> {
    const hasBatch = ['find', 'aggregate', 'getMore'].includes(Object.keys(command)[0]!);
    if (!hasBatch || options?.fieldsAsRaw) return super.command(command, options);
    const reply = await super.command(command, { ...options, ...RAW_BATCHES });
    for (const batch in RAW_BATCHES.fieldsAsRaw) {
      const documents: Buffer[] | undefined = reply.cursor?.[batch];
      if (documents) reply.cursor[batch] = documents.map((bytes) => decodeVerbatim(bytes));
    }
    return reply;
  }

  override runCursorCommand(
    ...[command, options]: Parameters<Db['runCursorCommand']>
  ): ReturnType<Db['runCursorCommand']> {
    const cursor = super.runCursorCommand(command, options);
    if (options?.fieldsAsRaw) return cursor;
    rawCursor(cursor);
    // The driver's `map` does not apply to buffered documents.
    const buffered = cursor.readBufferedDocuments.bind(cursor);
    cursor.readBufferedDocuments = (count) =>
      buffered(count).map((bytes: Buffer) => decodeVerbatim(bytes));
    return cursor;
  }
}
