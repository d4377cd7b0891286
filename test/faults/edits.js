import { setTimeout as sleep } from 'node:timers/promises';

/** Keys and documents are chosen among this many of the latest, which span several periods. */
const RECENT = 200;

/**
 * Writes through the helper, to documents of any recent period. Each edit adds a mark of its own to a
 * document, so that the end of the run can tell whether it was lost or applied twice.
 */
export function startEdits({ events, tally, newDocument, isRecent, pick, isRunning, failed }) {
  const recent = () => pick(tally.acknowledged.slice(-RECENT).filter(isRecent));
  let marks = 0;
  const mark = () => ({ $push: { marks: ++marks } });
  const expect = (kind, isRight, { n }) => isRight || tally.wrongWrites.push({ kind, n });

  async function edit(kind, target, send) {
    const update = mark();
    const isRight = await send({ n: target.n }, update);
    // A write that outlasted the window may rightly have found its document gone.
    if (!isRecent(target)) return;
    expect(kind, isRight, target);
    tally.edits.push({ n: target.n, mark: update.$push.marks });
  }

  const WRITES = {
    'helper updateOne': (kind, target) =>
      edit(
        kind,
        target,
        async (filter, update) => (await events.updateOne(filter, update)).modifiedCount === 1,
      ),
    'helper findOneAndUpdate': (kind, target) =>
      edit(
        kind,
        target,
        async (filter, update) => (await events.findOneAndUpdate(filter, update))?.n === target.n,
      ),
    'helper upsert of a stored key': (kind, target) =>
      edit(kind, target, async (filter, update) => {
        const { matchedCount } = await events.updateOne(
          filter,
          { ...update, $setOnInsert: { time: target.time } },
          { upsert: true },
        );
        return matchedCount === 1;
      }),
    async 'helper insert of a stored key'(kind, target) {
      const isRefused = await events.insertOne({ n: target.n, time: target.time }).then(
        () => false,
        (error) => error.code === 11000 || Promise.reject(error),
      );
      expect(kind, isRefused || !isRecent(target), target);
    },
    async 'helper upserts of a new key'(kind) {
      const document = newDocument();
      const upsert = () =>
        events.updateOne(
          { n: document.n },
          { $setOnInsert: { time: document.time } },
          { upsert: true },
        );
      const racing = [upsert(), upsert()];
      await Promise.allSettled(racing);
      const [one, other] = await Promise.all(racing);
      expect(kind, one.upsertedCount + other.upsertedCount === 1, document);
      tally.acknowledged.push(document);
    },
  };

  return Object.entries(WRITES).map(async ([kind, write]) => {
    for (; isRunning(); await sleep(150)) {
      const target = recent();
      if (target)
        await write(kind, target).then(
          () => (tally.writes[kind] = (tally.writes[kind] ?? 0) + 1),
          failed(kind),
        );
    }
  });
}
