import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { SUSPENSION_MS } from './faults.js';

const PEOPLE_AT_ONCE = 8;
const DOCUMENTS_EACH = 4;
/** What an eraser reports while it writes a generation, before it switches, and while it copies it back. */
const STAGES = ['^write .*next$', '^verify .*next$', '^write .*\\d$'];
const MOST_TRIES = 20;
const PATIENCE_MS = 120_000;

/**
 * Writes a few documents each for one person after another, over many days, and erases people whose
 * first documents have been exported. The first try is killed or suspended in mid-rewrite.
 */
export function startErasures({ db, settings, clock, pick, noteError }) {
  const people = [];
  const tally = { finished: 0, killed: 0, suspended: 0, unfinished: [] };
  const isLeft = ({ isErased, tries, documents }) =>
    !isErased && tries === DOCUMENTS_EACH && documents.length > 0;
  let isRunning = true;
  let deadline;

  async function write() {
    const newPerson = () => people[people.push({ id: people.length, documents: [], tries: 0 }) - 1];
    const active = Array.from({ length: PEOPLE_AT_ONCE }, newPerson);
    // The application's numbers go up from 0.
    for (let n = -1; isRunning; n--) {
      const person = pick(active);
      const document = { n, time: clock(), person: person.id };
      await db
        .collection('events')
        .insertOne(document, { writeConcern: { w: 'majority' } })
        .then(
          () => person.documents.push(document),
          () => {},
        );
      if (++person.tries === DOCUMENTS_EACH) active[active.indexOf(person)] = newPerson();
      await sleep(settings.dayMs / 2);
    }
  }

  /** Whether it ran to its end, and whether it was struck on the way. */
  async function tryErasing({ id }, strike) {
    const filter = { person: id };
    const child = fork('test/faults/eraser.js', [JSON.stringify({ ...settings, filter, strike })]);
    const outcome = {};
    child.on('message', ({ struck, erased, error }) => {
      if (error) noteError(error);
      if (erased) outcome.isDone = true;
      if (struck) outcome.isStruck = true;
      if (struck === 'SIGSTOP') setTimeout(() => child.kill('SIGCONT'), SUSPENSION_MS);
    });
    await once(child, 'close');
    return outcome;
  }

  async function erase(person) {
    // Until one has been, each is killed on the spot. A later strike may come after the rewrite.
    const strike = {
      stage: pick(STAGES),
      signal: tally.killed ? pick(['SIGKILL', 'SIGSTOP']) : 'SIGKILL',
      afterMs: tally.killed && pick([0, 10, 30, 100]),
    };
    person.isErased = true;
    for (let [tries, wasStruck] = [0, false]; tries < MOST_TRIES; tries++) {
      const { isDone, isStruck } = await tryErasing(person, wasStruck ? undefined : strike);
      if (isStruck) tally[strike.signal === 'SIGKILL' ? 'killed' : 'suspended']++;
      if (isDone) return void tally.finished++;
      wasStruck ||= isStruck;
    }
    tally.unfinished.push(person.id);
  }

  /** Those who have all their documents, the first of them on a day that has been exported. */
  async function findDue() {
    const exported = await db
      .collection('mongo_rotate.exports')
      .distinct('period', { documents: { $exists: true } });
    const dayOf = ({ time }) => time.toISOString().slice(0, 10).replaceAll('-', '');
    return people.filter(isLeft).filter(({ documents }) => exported.includes(dayOf(documents[0])));
  }

  async function eraseInTurn() {
    // A short run may be over before the first person is due.
    for (; isRunning || (tally.killed === 0 && Date.now() < deadline); await sleep(3000)) {
      const person = pick(await findDue().catch(() => []));
      if (person) await erase(person);
    }
  }

  const loops = [write(), eraseInTurn()];
  return async function stop() {
    isRunning = false;
    deadline = Date.now() + PATIENCE_MS;
    await Promise.all(loops);
    const documentsOf = (wanted) =>
      people
        .filter(({ isErased = false }) => isErased === wanted)
        .flatMap(({ documents }) => documents);
    return { ...tally, erased: documentsOf(true), kept: documentsOf(false) };
  };
}
