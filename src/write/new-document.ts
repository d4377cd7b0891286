import type { Document } from 'mongodb';
import { isObjectId } from '../model/time-codec.js';
import { driverOf } from '../mongo/driver.js';
import type { WriteCall } from './call.js';
import { decodeTyped } from './index-keys.js';

export const LARGEST_DOCUMENT = 16 * 2 ** 20;

/** A document to insert, as it was at the call. It gets an `_id` as it would from the driver. */
export class NewDocument {
  readonly bytes: Uint8Array;
  /** What the driver would report. */
  readonly id: unknown;
  /** Its `_id` is an ObjectId that has just been made, or will be made by the server. */
  readonly hasNewId: boolean;
  /** A Map, or what `toBSON` gives, has fields of its own. */
  readonly #isStoredAsIs: boolean;
  #decoded?: Document;

  constructor(
    { db, options, bson }: WriteCall,
    readonly document: Document,
    isInBulk = false,
  ) {
    const { BSON, ObjectId, MongoInvalidArgumentError } = driverOf(db);
    if (typeof document !== 'object' || document === null || Array.isArray(document))
      throw new MongoInvalidArgumentError('A document to insert must be an object');
    const isUnset = (document._id ?? null) === null;
    const isLeftToServer = options.forceServerObjectId ?? db.options?.forceServerObjectId;
    if (isUnset && !isLeftToServer)
      document._id = db.options?.pkFactory?.createPk() ?? new ObjectId();
    this.bytes = BSON.serialize(document, bson);
    if (isInBulk && this.bytes.length > LARGEST_DOCUMENT)
      throw new MongoInvalidArgumentError(
        `Document is larger than the maximum size ${LARGEST_DOCUMENT}`,
      );
    this.id = document._id;
    this.#isStoredAsIs = !(document instanceof Map) && !('toBSON' in document);
    this.hasNewId = isUnset && this.#isStoredAsIs && (this.id === undefined || isObjectId(this.id));
  }

  /** Its fields, as the server will have them. */
  get fields(): Document {
    return (this.#decoded ??= decodeTyped(this.bytes));
  }

  /** Undefined if the server will make it. */
  get storedId(): unknown {
    const { id } = this;
    return this.#isStoredAsIs && isObjectId(id) ? id : (this.fields._id as unknown);
  }
}
