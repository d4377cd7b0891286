import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { DAY } from './clock.js';
import { SUSPENSION_MS } from './faults.js';

const PEOPLE_AT_ONCE = 8;
const DOCUMENTS_EACH = 4;
/** What an eraser reports while it writes a generation, before it switches, and while it copies it back. */
const STAGES = [/^write .*next$/, /^verify .*next$/, /^write .*\d$/];
const MOST_TRIES = 20;

/**
 * Writes a few documents each for one person after another, over many days, and erases people whose
 * first documents have been exported. The first try is killed or suspended in mid-rewrite.
 */
export function startErasures({ db, settings, clock, windowDays, pick, noteError }) {
  const people = [];
  const tally = { finished: 0, interrupted: 0, unfinished: [] };
  let isRunning = true;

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

  async function interrupt(child) {
    await sleep(pick([0, 10, 30, 100]));
    if (!child.kill(pick(['SIGKILL', 'SIGKILL', 'SIGSTOP']))) return;
    tally.interrupted++;
    await sleep(SUSPENSION_MS);
    child.kill('SIGCONT');
  }

  /** Whether it ran to its end. */
  async function tryErasing({ id }, stage) {
    const filter = { person: id };
    const child = fork('test/faults/eraser.js', [JSON.stringify({ ...settings, filter })]);
    let [isDone, isStruck] = [false, false];
    child.on('message', ({ task, erased, error }) => {
      if (error) noteError(error);
      if (erased) isDone = true;
      if (isStruck || !task || !stage?.test(task)) return;
      isStruck = true;
      void interrupt(child);
    });
    await once(child, 'close');
    return isDone;
  }

  async function erase() {
    const isLeft = ({ isErased, tries, documents }) =>
      !isErased && tries === DOCUMENTS_EACH && documents.length > 0;
    const isDue = ({ documents }) => clock() - documents[0].time > (windowDays + 2) * DAY;
    // A short run may be over before the first person is due.
    for (; isRunning || (tally.interrupted === 0 && people.some(isLeft)); await sleep(3000)) {
      const person = pick(people.filter(isLeft).filter(isDue));
      if (!person) continue;
      person.isErased = true;
      let isDone = await tryErasing(person, pick(STAGES));
      for (let tries = 1; !isDone && tries < MOST_TRIES; tries++) isDone = await tryErasing(person);
      if (isDone) tally.finished++;
      else tally.unfinished.push(person.id);
    }
  }

  const loops = [write(), erase()];
  return async function stop() {
    isRunning = false;
    await Promise.all(loops);
    const documentsOf = (wanted) =>
      people
        .filter(({ isErased = false }) => isErased === wanted)
        .flatMap(({ documents }) => documents);
    return { ...tally, erased: documentsOf(true), kept: documentsOf(false) };
  };
}
