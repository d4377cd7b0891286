import { BSON, Db, Double, Long, ObjectId, type Document, type RunCommandCursor } from 'mongodb';
import { exactDate, orderedDocument } from '../../mongo/exact.js';
import { RawValue } from '../../mongo/raw.js';

type Element = [type: number, nameAt: number, nameLength: number, at: number, length: number];

const TYPES = {
  double: 1,
  string: 2,
  document: 3,
  array: 4,
  undefined: 6,
  objectId: 7,
  boolean: 8,
  date: 9,
  null: 10,
  dbPointer: 12,
  int: 16,
  long: 18,
};
const DIGIT_NINE = 0x39;

/** Field names recur, and comparing bytes costs far less than making a string. */
const recentNames = new Array<string>(1024).fill('');

function nameOf(bytes: Buffer, element: Element): string {
  const [at, length] = [element[1], element[2]];
  const slot = (bytes[at]! * 31 + bytes[at + length - 1]! * 7 + length * 131) % recentNames.length;
  const name = recentNames[slot]!;
  let same = 0;
  while (same < length && bytes[at + same]! < 128 && bytes[at + same] === name.charCodeAt(same))
    same++;
  if (same === length && name.length === length) return name;
  return (recentNames[slot] = bytes.toString('utf8', at, at + length));
}

function elementsOf(bytes: Buffer, at: number): Element[] {
  return BSON.onDemand.parseToElements(bytes, at) as Element[];
}

function valueOf(bytes: Buffer, [type, , , at, length]: Element): unknown {
  switch (type) {
    case TYPES.string:
      return bytes.toString('utf8', at + 4, at + length - 1);
    case TYPES.int:
      return bytes.readInt32LE(at);
    case TYPES.double: {
      const number = bytes.readDoubleLE(at);
      return Number.isInteger(number) ? new Double(number) : number;
    }
    case TYPES.long: {
      const long = bytes.readBigInt64LE(at);
      return Number.isSafeInteger(Number(long)) ? Number(long) : Long.fromBigInt(long);
    }
    case TYPES.boolean:
      return bytes[at] === 1;
    case TYPES.null:
      return null;
    case TYPES.date:
      return exactDate(bytes.readBigInt64LE(at));
    case TYPES.objectId:
      return new ObjectId(bytes.subarray(at, at + length));
    case TYPES.document:
      return decodeVerbatim(bytes, at);
    case TYPES.array:
      return elementsOf(bytes, at).map((element) => valueOf(bytes, element));
    case TYPES.undefined:
      return { $undefined: true };
    case TYPES.dbPointer: {
      const idAt = at + length - 12;
      const $id = new ObjectId(bytes.subarray(idAt, at + length));
      return { $dbPointer: { $ref: bytes.toString('utf8', at + 4, idAt - 1), $id } };
    }
    default: {
      const alone = BSON.serialize({ value: new RawValue(bytes.subarray(at, at + length), type) });
      return BSON.deserialize(alone, { bsonRegExp: true }).value;
    }
  }
}

/** Keeps what `decodeExact` keeps, but for printing, and as fast as the driver decodes. */
export function decodeVerbatim(bytes: Buffer, at = 0): Document {
  const elements = elementsOf(bytes, at);
  const document: Document = {};
  let taken = 0;
  for (const element of elements) {
    const name = nameOf(bytes, element);
    // An object would move a name that is a number, and take __proto__ for its prototype.
    if (name.charCodeAt(0) <= DIGIT_NINE || name === '__proto__') break;
    document[name] = valueOf(bytes, element);
    taken++;
  }
  if (taken === elements.length) return document;
  const rest = elements
    .slice(taken)
    .map((element): [string, unknown] => [nameOf(bytes, element), valueOf(bytes, element)]);
  return orderedDocument([...Object.entries(document), ...rest]);
}

/** A handle whose command cursors decode with `decodeVerbatim`, unless they are asked for bytes. */
export class VerbatimDb extends Db {
  constructor(db: Db) {
    super(db.client, db.databaseName, db.options);
  }

  override async command(...[command, options]: Parameters<Db['command']>): Promise<Document> {
    if (options?.raw || options?.fieldsAsRaw) return super.command(command, options);
    const fieldsAsRaw = { firstBatch: true, nextBatch: true };
    const opensCursor = ['find', 'aggregate', 'getMore'].includes(Object.keys(command)[0]!);
    const reply = await super.command(command, opensCursor ? { ...options, fieldsAsRaw } : options);
    for (const batch of opensCursor ? Object.keys(fieldsAsRaw) : []) {
      const documents: Buffer[] | undefined = reply.cursor?.[batch];
      if (documents) reply.cursor[batch] = documents.map((bytes) => decodeVerbatim(bytes));
    }
    return reply;
  }

  override runCursorCommand(
    ...[command, options]: Parameters<Db['runCursorCommand']>
  ): RunCommandCursor {
    if (options?.raw) return super.runCursorCommand(command, options);
    const cursor = super.runCursorCommand(command, { ...options, raw: true });
    // The driver's `map` does not apply to buffered documents.
    const buffered = cursor.readBufferedDocuments.bind(cursor);
    cursor.readBufferedDocuments = (count) =>
      buffered(count).map((bytes: Buffer) => decodeVerbatim(bytes));
    return cursor;
  }
}
