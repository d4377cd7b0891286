import type { Document } from 'mongodb';
import type { TtlConfig } from '../config/schema.js';
import { RotateError } from '../errors.js';
import { awaitingConfirmation, type Plan, type Request, type Step } from '../maintain/job.js';
import { sampleTypes } from '../maintain/preflight.js';
import type { SeriesStatus } from '../maintain/report.js';
import { ALL_TIME } from '../model/time-codec.js';
import type { CollectionRef } from '../mongo/database.js';
import { indexBeside, namedIndexes, type Index } from '../mongo/indexes.js';
import { requirePrivileges } from '../mongo/server.js';
import { buildIndexes } from '../series/lock-wait.js';
import type { Series } from '../series/series.js';
import { HISTORY } from '../series/state-backup.js';
import { setTtl } from '../series/ttl.js';
import { formatDuration } from '../text.js';
import { collectionPolicy, planCollection, type CollectionFacts } from './single-collection.js';
import { DELETION_GRACE_MS, type Enforcement } from './unenforced.js';

interface ExpireStep extends Step {
  action: 'expire';
  target: CollectionRef;
  index: Index;
  exists: boolean;
}

/** This many overdue documents do not show that the TTL monitor is behind. */
const FEW_UNEXPIRED = 100;

/** A TTL may be on a field that few documents have, or on an array of dates. */
async function sampleTime(series: Series<TtlConfig>): Promise<boolean> {
  const { db, name, time } = series;
  const types = await sampleTypes(series);
  if (types.includes('date')) return true;
  const collection = db.collection(name);
  const has = async (condition: Document): Promise<boolean> =>
    (await collection.countDocuments({ [time.path]: condition }, { limit: 1 })) > 0;
  if (types.every((type) => type === 'missing' || type === 'null')) return false;
  if (await has({ $type: 'date' })) return true;
  if (!(await has({ $nin: [null, []] }))) return false;
  throw new RotateError(
    'CONFIG',
    `timeField "${time.path}" is never a Date in "${name}", so nothing would expire. Store it as a BSON Date, or correct timeField. For a number or a string, use policy rotate with timeFormat.`,
  );
}

/** The index that does the expiring, or one that could be made to. */
function findTimeIndex(indexes: Index[], timeField: string): Index | undefined {
  const candidates = indexes.filter(
    ({ key, partialFilterExpression }) =>
      Object.keys(key).length === 1 &&
      typeof key[timeField] === 'number' &&
      !partialFilterExpression,
  );
  return candidates.find((index) => index.expireAfterSeconds !== undefined) ?? candidates[0];
}

/** The expiry is a step of its own even for a new collection, which a writer may fill meanwhile. */
async function planExpiry(
  { db, name, config }: Series<TtlConfig>,
  { now, collection: target }: CollectionFacts,
  expiry: string,
  { yes }: Request,
): Promise<Partial<Plan<ExpireStep>>> {
  const { timeField, expireAfter } = config;
  const indexes = target?.definition.indexes ?? [];
  const found = findTimeIndex(indexes, timeField);
  const present: number = found?.expireAfterSeconds ?? Infinity;
  if (!target || present === expireAfter) return {};
  const ago = (seconds: number): Date => new Date(Math.max(ALL_TIME.start, now - seconds * 1000));
  const newlyExpired = { [timeField]: { $lt: ago(expireAfter), $not: { $lt: ago(present) } } };
  const doomed =
    yes || present < expireAfter ? 0 : await db.collection(name).countDocuments(newlyExpired);
  if (doomed > 0) return { attention: [awaitingConfirmation(name, `An ${expiry}`, doomed)] };
  const index =
    found ?? indexBeside([...indexes, ...namedIndexes(config.indexes)], { [timeField]: 1 });
  const reason = `set an ${expiry}`;
  return {
    steps: [{ action: 'expire', collection: name, reason, target, index, exists: Boolean(found) }],
  };
}

function enforcement({ db, name }: Series<TtlConfig>): Enforcement {
  return {
    isTimeOptional: true,
    async findOverdue({ now, cutoff, steps, attention }, hasOver) {
      const isUnset =
        steps.some(({ action }) => action === 'expire') ||
        attention.some(({ kind }) => kind === 'paused');
      if (isUnset || !(await hasOver(FEW_UNEXPIRED, cutoff - DELETION_GRACE_MS))) return undefined;
      // A new expiry starts with a backlog.
      const at = { $gt: new Date(now - DELETION_GRACE_MS) };
      return (await db.collection(HISTORY).findOne({ series: name, action: 'expire', at }))
        ? undefined
        : `MongoDB's TTL monitor is over an hour behind on "${name}". See that ttlMonitorEnabled is on, and that the server keeps up with the inserts.`;
    },
  };
}

async function status(
  { db, name, config, time }: Series<TtlConfig>,
  now: number,
): Promise<Partial<SeriesStatus>> {
  const cutoff = now - config.expireAfter * 1000;
  const collection = db.collection(name);
  const [due, undated] = await Promise.all([
    collection.findOne(time.between({ start: ALL_TIME.start, end: cutoff }), {
      sort: { [time.path]: 1 },
      projection: { _id: 0, dates: [`$${time.path}`] },
      enableUtf8Validation: false,
    }),
    collection.countDocuments({ [time.path]: { $not: { $type: 'date' } } }),
  ]);
  // Of an array of dates, MongoDB goes by the earliest.
  const oldest = ((due?.dates ?? []) as unknown[])
    .flat(Infinity)
    .reduce<number>((least, date) => Math.min(least, time.instantOf(date) ?? least), cutoff);
  const lagSeconds = Math.round((cutoff - oldest) / 1000);
  return { ttl: { expireAfterSeconds: config.expireAfter, lagSeconds, undated } };
}

export const ttlPolicy = collectionPolicy<TtlConfig, ExpireStep>({
  limits: ({ expireAfter }) => ({ expireAfter }),
  fromRecord: ({ timeField, expireAfter }) =>
    expireAfter === undefined ? undefined : { timeField, expireAfter: `${expireAfter}s` },
  sampleTime,
  async plan(series, facts, request) {
    const { expireAfter, indexes } = series.config;
    const expiry = `expiry after ${formatDuration(expireAfter * 1000)}`;
    return [
      { ...facts.record, cutoff: facts.now - expireAfter * 1000 },
      await planExpiry(series, facts, expiry, request),
      planCollection(facts, { options: {}, indexes: namedIndexes(indexes) }, expiry),
    ];
  },
  apply(series, { target, index, exists }) {
    const { expireAfter: expireAfterSeconds } = series.config;
    if (!exists) return buildIndexes(series, target, [{ ...index, expireAfterSeconds }]);
    requirePrivileges(series.server, series.db.databaseName, ['collMod']);
    return setTtl(series, target, index.name, expireAfterSeconds);
  },
  status,
  enforcement,
});
