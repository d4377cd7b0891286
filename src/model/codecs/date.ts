import { ObjectId } from 'mongodb';
import { LOW_RANK, NULL_RANK, TimeCodec, type Rank } from './codec.js';

const LAST_OBJECT_ID_SECOND = 0xffffffff;

export function isObjectId(value: unknown): value is ObjectId {
  return (value as Partial<ObjectId> | undefined)?._bsontype === 'ObjectId';
}

export class DateCodec extends TimeCodec {
  readonly bsonType = 'date';
  readonly noun = 'a Date';

  instantOf(value: unknown): number | undefined {
    const instant = value instanceof Date ? value.getTime() : NaN;
    return Number.isNaN(instant) ? undefined : instant;
  }

  bound(instant: number): Date {
    return new Date(instant);
  }

  rankOf(value: unknown): Rank | undefined {
    if (value === null || value === undefined) return NULL_RANK;
    return typeof value === 'string' || typeof value === 'number'
      ? LOW_RANK
      : this.instantOf(value);
  }

  valueAt(rank: Rank): Date {
    return new Date(rank);
  }
}

export class ObjectIdCodec extends TimeCodec {
  readonly bsonType = 'objectId';
  readonly noun = 'an ObjectId';
  override readonly precision = 1000;
  override readonly sharesInstants = true;

  instantOf(value: unknown): number | undefined {
    return isObjectId(value) ? value.getTimestamp().getTime() : undefined;
  }

  bound(instant: number): ObjectId {
    const second = Math.max(0, Math.ceil(instant / 1000));
    return second > LAST_OBJECT_ID_SECOND
      ? new ObjectId('f'.repeat(24))
      : ObjectId.createFromTime(second);
  }

  rankOf(value: unknown): Rank | undefined {
    return isObjectId(value) ? value.toHexString() : undefined;
  }

  valueAt(rank: Rank): ObjectId {
    return new ObjectId(rank as string);
  }
}
