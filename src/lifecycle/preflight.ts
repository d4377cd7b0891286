import type { Db, Document } from 'mongodb';
import { isObjectId } from '../calendar/time-field.js';
import { listMembers, type SeriesShape } from '../catalog/members.js';
import type { AnySeries } from '../catalog/series.js';
import { STATE } from '../catalog/state.js';
import { RotateError } from '../errors.js';

const SAMPLE_SIZE = 100;

function* datePaths(document: Document, prefix = ''): Generator<string> {
  for (const [name, value] of Object.entries(document)) {
    if (value instanceof Date) yield prefix + name;
    else if (value?.constructor === Object) yield* datePaths(value, `${prefix}${name}.`);
  }
}

/** Throws if most documents lack the time field. Returns whether there were any to look at. */
export async function sampleTimeField(series: SeriesShape & { db: Db }): Promise<boolean> {
  const { db, name, time } = series;
  const { live, archives } = await listMembers(db, series);
  const sources = [live, archives.at(-1)].flatMap((member) => member?.name ?? []);
  const samples = await Promise.all(
    sources.map((source) =>
      db
        .collection(source)
        .aggregate([{ $sample: { size: SAMPLE_SIZE } }])
        .toArray(),
    ),
  );
  const sample = samples.flat();
  const most = (documents: Document[]): boolean => documents.length * 2 >= sample.length;
  const dated = sample.filter((document) => time.instantOf(time.valueIn(document)) !== undefined);
  if (most(dated)) return sample.length > 0;

  const paths = sample.flatMap((document) => [
    ...datePaths(document),
    ...(isObjectId(document._id) ? ['_id'] : []),
  ]);
  const counts = new Map<string, number>();
  for (const path of paths) counts.set(path, (counts.get(path) ?? 0) + 1);
  const usable = [...counts]
    .filter(([, count]) => count * 2 >= sample.length)
    .map(([path]) => `"${path}"`);
  throw new RotateError(
    'CONFIG',
    `timeField "${time.path}" is ${time.isId ? 'an ObjectId' : 'a Date'} in only ${dated.length} of ${sample.length} sampled documents of "${name}". ` +
      (usable.length > 0
        ? `Set timeField (or --time-field) to ${usable.join(' or ')}.`
        : 'No field would do: store the time as a BSON Date, or use an ObjectId as _id.'),
  );
}

/** Has the server parse validators, filters and collations now, and not first at the period's end. */
export async function checkExpressions({ db, config }: AnySeries): Promise<void> {
  const parts: Document[] = [
    ...config.indexes,
    ...(config.policy === 'rotate' ? [config.options] : []),
  ];
  for (const { validator, partialFilterExpression, collation } of parts) {
    const filter: Document | undefined = validator ?? partialFilterExpression;
    if (filter ?? collation)
      await db
        .collection(STATE)
        .findOne({ $and: [{ _id: { $in: [] } }, filter ?? {}] }, { collation });
  }
}
