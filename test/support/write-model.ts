import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { inspect } from 'node:util';
import { createRotator, rotatingCollection } from '../../src/index.js';
import { afterTest, names, rotationsIn, utc } from './database.js';
import { UNIQUE_INDEXES, VALIDATOR, writeGenerator } from './generate-writes.js';
import { copyOf, exactText, outcomeOf, roughText, withSortedFields } from './outcomes.js';

const EXACT = { promoteValues: false };
const isTransient = (error) => error?.hasErrorLabel?.('TransientTransactionError');
const show = (value) => inspect(value, { depth: 12, breakLength: Infinity, compact: true });

/** Runs the calls up to the first error, with a write to `log` before them, and ends as the step says. */
async function transact({ collection, log, session }, { calls, end }) {
  for (const deadline = Date.now() + 20_000; ;) {
    session.startTransaction();
    await log.insertOne({}, { session });
    const seen = [];
    let error;
    for (const call of calls) {
      const outcome = await outcomeOf(collection, call, session);
      seen.push(outcome.seen);
      if ((error = outcome.error)) break;
    }
    // A commit after an error must fail, as the error has aborted the transaction.
    const ending =
      end === 'commit' && !isTransient(error) ? 'commitTransaction' : 'abortTransaction';
    const refusal = await session[ending]().then(
      () => undefined,
      (thrown) => thrown,
    );
    if (!isTransient(error ?? refusal) || Date.now() > deadline)
      return { seen: { calls: seen, isCommitRefused: Boolean(refusal) }, error };
  }
}

const perform = (side, step) =>
  step.calls
    ? transact(side, step)
    : outcomeOf(side.collection, step, step.inSession ? side.session : undefined);

function expectSameDocuments(found, expected, asText) {
  const [ours, theirs] = [found, expected].map((all) =>
    all.map(withSortedFields).map((one) => asText(one)),
  );
  const without = (texts, others) => texts.filter((text) => !others.includes(text));
  deepStrictEqual(
    { count: ours.length, differing: without(ours, theirs) },
    { count: theirs.length, differing: without(theirs, ours) },
  );
}

function sideOf(db, collection, log) {
  const session = db.client.startSession();
  afterTest(() => session.endSession());
  return { collection, session, log: db.collection(log) };
}

/**
 * Makes the same generated calls on a series and on one plain collection, while the series is rotated
 * and refiled. `db` holds both; the helper reaches it through `application`, and the rotator through `daemon`.
 * Returns how often each kind of outcome was seen.
 */
export async function compareWrites(
  db,
  {
    application,
    daemon,
    seed,
    steps,
    rotations,
    unique = true,
    transactions = true,
    shardKey = undefined,
    options = {},
  },
) {
  const make = writeGenerator(seed, { unique, transactions, byId: Boolean(shardKey) });
  // A first rotation would leave October's documents in an earlier archive, which limits their times.
  const first = make.documents(32).filter(({ time }) => time?.getUTCMonth() !== 9);
  for (const name of ['events', 'plain']) {
    const collection = await db.createCollection(name, { validator: VALIDATOR, ...options });
    await collection.createIndexes([{ key: { time: 1 } }, ...(unique ? UNIQUE_INDEXES : [])]);
    if (shardKey)
      await db.admin().command({ shardCollection: collection.namespace, key: shardKey });
    await collection.insertMany(copyOf(first));
    await db.createCollection(`log-of-${name}`);
  }
  let now = '2026-10-20';
  const rotator = createRotator(daemon, { collections: { events: {} } }, { clock: () => utc(now) });
  await rotator.rotate({ force: true, yes: true });

  const plain = db.collection('plain');
  const model = sideOf(db, plain, 'log-of-plain');
  // One is seldom used, so that what it remembers of the layout is out of date.
  const [usual, seldom] = [1, 2].map(() =>
    sideOf(application, rotatingCollection(application, 'events'), 'log-of-events'),
  );
  const observer = rotatingCollection(db, 'events');
  const tally = { results: 0, duplicates: 0, refusedMoves: 0, overlaps: 0 };
  const sequence = [];
  let maintenance = Promise.resolve();
  let isMaintaining = false;
  afterTest(() => maintenance.catch(() => {}));

  async function maintain() {
    isMaintaining = true;
    await rotator.rotate({ force: true });
    await rotator.refile();
    isMaintaining = false;
  }

  async function check(step) {
    const found = await perform(make.pick(usual, usual, usual, usual, seldom), step);
    if (isMaintaining) tally.overlaps++;
    if (step.moves && found.error?.code === 'UNSUPPORTED') {
      ok(
        !(await db.collection('events').findOne({ n: step.moves })),
        'A live document may have any time',
      );
      tally.refusedMoves++;
      return;
    }
    const expected = await perform(model, step);
    // For a collated index the server gives a sort key, where the helper may give the value itself.
    const isCollated = expected.error?.message.includes(' collation: ');
    const comparable = ({ seen }) =>
      JSON.parse(JSON.stringify(seen), (name, value) =>
        isCollated && name === 'keyValue' ? Object.keys(value ?? {}) : value,
      );
    try {
      deepStrictEqual(comparable(found), comparable(expected));
    } catch (difference) {
      throw new Error(
        `${difference.message}\nThe helper threw: ${found.error?.stack}\nOne collection threw: ${expected.error}`,
        { cause: difference },
      );
    }
    if (!found.error) tally.results++;
    if (found.error?.code === 11000) tally.duplicates++;
  }

  try {
    const interval = Math.ceil(steps / rotations);
    let expected = first;
    for (let done = 0; done < steps; done++) {
      if (done % interval === 0) {
        await maintenance;
        if (done >= steps / 2) now = '2026-11-20';
        (maintenance = maintain()).catch(() => {});
      }
      sequence.push(make.step(expected));
      await check(sequence.at(-1));
      expected = await plain.find().sort({ n: 1 }).toArray();
      expectSameDocuments(await observer.find().toArray(), expected, roughText);
    }
    await maintenance;
    await rotator.refile();
    const members = (await names(db)).filter((name) => name.startsWith('events'));
    const stored = await Promise.all(
      members.map((name) => db.collection(name).find({}, EXACT).toArray()),
    );
    expectSameDocuments(stored.flat(), await plain.find({}, EXACT).toArray(), exactText);
    equal(await usual.log.countDocuments(), await model.log.countDocuments());
  } catch (error) {
    const listed = sequence.map((step, position) => `${position}: ${show(step)}`);
    throw new Error(
      `With seed ${seed}, after step ${listed.at(-1)}\n${error.message}\nThe sequence:\n${listed.join('\n')}`,
      { cause: error },
    );
  }
  return { ...tally, rotations: await rotationsIn(db) };
}
