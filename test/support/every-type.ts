import {
  Binary,
  BSON,
  BSONRegExp,
  BSONSymbol,
  Code,
  Decimal128,
  Double,
  Int32,
  Long,
  MaxKey,
  MinKey,
  ObjectId,
  Timestamp,
  UUID,
} from 'mongodb';
import { rawFields, rawValueClass } from '../../src/mongo/raw.js';

// The tests' driver may be another copy than that of src.
export const RawValue = rawValueClass({ BSON, ObjectId });

const int64 = (value) => Buffer.from(new BigInt64Array([value]).buffer);

/** Every BSON type, and the shapes that do not survive a trip through JavaScript objects. */
export function everyType(_id, time) {
  const fields = [
    ['_id', _id],
    ['time', time],
    ['2', 'a name that is a number, out of order'],
    [
      '1',
      new Map([
        ['b', 1],
        ['0', 2],
      ]),
    ],
    ['double', new Double(1)],
    ['negativeZero', new Double(-0)],
    ['int', new Int32(1)],
    ['long', Long.fromInt(1)],
    ['decimal', new Decimal128('1.10')],
    ['text', 'ñ\0😀'],
    ['array', [1, [null], {}]],
    [
      'binary',
      [
        new Binary(Buffer.of(1), 0x80),
        new Binary(Buffer.of(1), 2),
        new UUID('00000000-0000-4000-8000-000000000001'),
      ],
    ],
    ['objectId', new ObjectId('0'.repeat(24))],
    ['boolean', true],
    ['regex', new BSONRegExp('(?i)a', 'sx')],
    ['code', [new Code('x'), new Code('x', { x: 1 })]],
    ['symbol', new BSONSymbol('s')],
    ['timestamp', new Timestamp({ t: 1, i: 2 })],
    ['emptyTimestamp', new Timestamp(0n)],
    ['keys', [new MinKey(), new MaxKey()]],
    ['undefined', new RawValue(Buffer.alloc(0), 0x06)],
    [
      'dbPointer',
      new RawValue(Buffer.concat([Buffer.of(2, 0, 0, 0, 0x61, 0), Buffer.alloc(12, 1)]), 0x0c),
    ],
    ['farDate', new RawValue(int64(2n ** 62n), 0x09)],
    [
      'reference',
      new Map([
        ['$ref', 'a.b'],
        ['$id', 1],
      ]),
    ],
  ];
  return Buffer.from(BSON.serialize(new Map(fields)));
}

export async function insertRaw(db, name, documents) {
  const { n } = await db.command({
    insert: name,
    documents: documents.map((bytes) => new RawValue(bytes)),
  });
  if (n !== documents.length) throw new Error(`Only ${n} documents went in`);
  // The insert has replaced this value with the current time.
  await db
    .collection(name)
    .updateMany(
      { emptyTimestamp: { $type: 'timestamp' } },
      { $set: { emptyTimestamp: new Timestamp(0n) } },
    );
}

export const asHex = (documents) =>
  documents.map((bytes) => Buffer.from(bytes).toString('hex')).sort();

export async function rawContents(db, name) {
  return asHex(await db.collection(name).find({}, { raw: true }).toArray());
}

/** A collection whose validator and indexes do not survive a trip through JavaScript objects. */
export async function createAwkward(db, name) {
  const inOrder = (host, code) =>
    new Map([
      ['host', host],
      ['404', code],
    ]);
  const values = [new Double(1), Long.fromInt(1), new RawValue(int64(2n ** 62n), 0x09)];
  const validator = inOrder({ $nin: values }, { $ne: inOrder(1, 2) });
  await db.createCollection(name, { validator });
  const indexes = [
    { name: 'time_1', key: { time: 1 } },
    { name: 'order', key: inOrder(new Double(1), Long.fromInt(-1)) },
    {
      name: 'partial',
      key: { host: 1 },
      partialFilterExpression: inOrder({ $gt: values[0] }, { $lt: values[2] }),
    },
  ];
  await db.command({ createIndexes: name, indexes });
}

/** The bytes of a collection's own validator, without any fence, and of its keys and filters. */
export async function rawDefinition(db, name) {
  const at = (bytes, ...path) =>
    path.reduce((inner, step) => inner && rawFields(inner).get(step)?.bytes, bytes);
  const [info] = await db.listCollections({ name }, { raw: true }).toArray();
  const validator = at(info, 'options', 'validator');
  const indexes = await db.collection(name).listIndexes({ raw: true }).toArray();
  return {
    validator: validator && asHex([at(validator, '$and', '0') ?? validator]),
    indexes: asHex(
      indexes.flatMap((index) => [at(index, 'key'), at(index, 'partialFilterExpression') ?? []]),
    ),
  };
}
