import type { Db, Document } from 'mongodb';
import { RotateError } from '../errors.js';
import { listMembers } from '../series/members.js';
import type { AnySeries, SeriesId, SeriesShape } from '../series/series.js';
import { STATE } from '../series/state.js';

const SAMPLE_SIZE = 100;
const MOST_PATHS = 100;
const DEEPEST_PATH = 5;

type Sampled = SeriesShape & SeriesId;

const hasType = (value: string, type: string): Document => ({ $eq: [{ $type: value }, type] });

/** An expression for the paths of the dates in `document`. */
function datePaths(document: string, prefix: string[] = [], depth = 1): Document {
  const [name, value] = [`$$field${depth}.k`, `$$field${depth}.v`];
  const within = depth < DEEPEST_PATH ? datePaths(value, [...prefix, name, '.'], depth + 1) : [];
  const branches = [
    { case: hasType(value, 'date'), then: [{ $concat: [...prefix, name] }] },
    { case: hasType(value, 'object'), then: within },
  ];
  const paths = { $switch: { branches, default: [] } };
  const input = { $map: { input: { $objectToArray: document }, as: `field${depth}`, in: paths } };
  return { $reduce: { input, initialValue: [], in: { $concatArrays: ['$$value', '$$this'] } } };
}

/** The value of `expression` for each of some documents, which stay on the server. */
async function sample<T>(db: Db, sources: string[], expression: Document): Promise<T[]> {
  const pipeline = [
    { $sample: { size: SAMPLE_SIZE } },
    { $project: { _id: 0, value: expression } },
  ];
  const samples = await Promise.all(
    sources.map((source) =>
      db.collection(source).aggregate(pipeline, { enableUtf8Validation: false }).toArray(),
    ),
  );
  return samples.flat().map(({ value }) => value as T);
}

async function adviseField(db: Db, sources: string[]): Promise<string> {
  const documents = await sample<string[]>(db, sources, {
    $concatArrays: [
      { $slice: [datePaths('$$ROOT'), MOST_PATHS] },
      { $cond: [hasType('$_id', 'objectId'), ['_id'], []] },
    ],
  });
  const counts = new Map<string, number>();
  for (const path of documents.flat()) counts.set(path, (counts.get(path) ?? 0) + 1);
  const usable = [...counts]
    .filter(([, count]) => count * 2 >= documents.length)
    .map(([path]) => `"${path}"`);
  return usable.length > 0
    ? `Set timeField (or --time-field) to ${usable.join(' or ')}.`
    : 'No field would do: store the time as a BSON Date, or use an ObjectId as _id.';
}

/** The BSON types of the time field in a sample of the newest collections. */
export async function sampleTypes(
  series: Sampled,
): Promise<{ sources: string[]; types: string[] }> {
  const { live, archives } = await listMembers(series);
  const sources = [live, archives.at(-1)].flatMap((member) => member?.name ?? []);
  return { sources, types: await sample(series.db, sources, { $type: `$${series.time.path}` }) };
}

/** Throws if most documents lack the time field. Returns whether any has it. */
export async function sampleTimeField(series: Sampled): Promise<boolean> {
  const { db, name, time } = series;
  const { sources, types } = await sampleTypes(series);
  const dated = types.filter((type) => time.hasType(type)).length;
  if (dated * 2 >= types.length) return types.length > 0;
  throw new RotateError(
    'CONFIG',
    `timeField "${time.path}" is ${time.noun} in only ${dated} of ${types.length} sampled documents of "${name}". ${await adviseField(db, sources)}`,
  );
}

/** Has the server parse validators, filters and collations now, and not first at the period's end. */
export async function checkExpressions({ db, config }: AnySeries): Promise<void> {
  const parts: Document[] = [...config.indexes, 'options' in config ? config.options : {}];
  for (const { validator, partialFilterExpression, collation } of parts) {
    const filter: Document | undefined = validator ?? partialFilterExpression;
    if (filter ?? collation)
      await db
        .collection(STATE)
        .findOne({ $and: [{ _id: { $in: [] } }, filter ?? {}] }, { collation });
  }
}
