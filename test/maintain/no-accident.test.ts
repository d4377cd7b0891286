import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parseConfig } from '../../src/config/schema.js';
import { rotatingCollection } from '../../src/index.js';
import { Rotator } from '../../src/rotator.js';
import { SEEDED } from '../support/arbitraries.js';
import { freshDatabase, scratchFolder } from '../support/database.js';
import { repetitions } from '../support/repetitions.js';

// Months are numbered from January 2026.
const dateOf = (month) => new Date(Date.UTC(2026, month, 15));
const keyOf = (month) => dateOf(month).toISOString().slice(0, 7).replace('-', '');

const holds = { age: fc.nat(5), name: fc.constantFrom('a', 'b') };
const event = (kind, fields = {}) => fc.record({ kind: fc.constant(kind), ...fields });
const events = fc.oneof(
  { weight: 3, arbitrary: event('month') },
  {
    weight: 4,
    arbitrary: event('configure', {
      periods: fc.constantFrom(undefined, 1, 2, 3, 4, 5),
      exports: fc.boolean(),
      hasFile: fc.boolean(),
      timeField: fc.constantFrom(undefined, undefined, undefined, 'time', 'signedUp'),
    }),
  },
  { weight: 2, arbitrary: event('hold', { ...holds, months: fc.constantFrom(Infinity, 0, 1) }) },
  event('release', holds),
  event('confirm'),
  event('jump', { months: fc.integer({ min: 2, max: 4 }) }),
  event('backUp'),
  event('lose', { restores: fc.boolean() }),
  event('delete', { age: fc.nat(5) }),
);

/** A real series, beside what its operator has been promised. */
class World {
  db = freshDatabase();
  directory = scratchFolder();
  month = 5;
  skew = 0;
  present = new Set();
  holds = [];
  confirmed = { periods: undefined, exports: false };
  dropped = 0;

  async begin() {
    for (let month = 0; month <= this.month; month++)
      await this.insert(month, month < this.month ? `events-${keyOf(month)}` : 'events');
    this.configure({ periods: 5, exports: false, hasFile: true });
    await this.pass();
  }

  async insert(month, collection) {
    await this.db
      .collection(collection)
      .insertOne({ _id: month, time: dateOf(month), signedUp: dateOf(-50) });
    this.present.add(month);
  }

  configure(stated) {
    const { periods, exports, hasFile, timeField } = (this.stated = stated);
    const series = {
      ...(periods && { retention: { periods } }),
      ...(exports && { exportTo: { directory: this.directory } }),
      ...(timeField && { timeField }),
    };
    this.rotator = new Rotator(
      this.db,
      parseConfig({ collections: { events: series } }, hasFile).series,
      {
        clock: () => dateOf(this.month + this.skew),
      },
    );
  }

  /** Runs a call, and says whether the configuration was accepted. */
  async accepts(call) {
    const isRefused = this.stated.timeField === 'signedUp';
    await (isRefused ? expect(call).rejects.toMatchObject({ code: 'CONFIG' }) : call);
    return !isRefused;
  }

  async pass(yes = false) {
    if (!(await this.accepts(yes ? this.rotator.prune({ yes }) : this.rotator.runOnce()))) return;
    const { periods, exports, hasFile } = this.stated;
    const { confirmed } = this;
    if (periods && (yes || periods > (confirmed.periods ?? 0))) confirmed.periods = periods;
    if (exports || (yes && hasFile)) confirmed.exports = exports;
  }

  isHeld = (month) => this.holds.some((hold) => hold.month === month && hold.last >= this.month);

  async apply({ kind, age, name, months, restores, ...stated }) {
    const month = this.month - age;
    const states = this.db.collection('mongo_rotate.state');
    if (kind === 'month') await this.insert(++this.month, 'events');
    if (kind === 'configure') this.configure(stated);
    if (kind === 'backUp') this.backup = await states.findOne();
    if (kind === 'lose')
      await (restores && this.backup
        ? states.replaceOne({}, this.backup, { upsert: true })
        : states.deleteOne({}));
    if (kind === 'hold') {
      const last = this.month + months;
      const until = months === Infinity ? undefined : new Date(+dateOf(last) + 1);
      if (await this.accepts(this.rotator.hold(keyOf(month), { name, until })))
        this.holds.push({ month, name, last });
    }
    if (kind === 'release') {
      const others = this.holds.filter((hold) => hold.month !== month || hold.name !== name);
      const isActive = this.holds.some((hold) => !others.includes(hold) && hold.last >= this.month);
      if (isActive && (await this.accepts(this.rotator.release(keyOf(month), { name }))))
        this.holds = others;
    }
    if (kind === 'jump') {
      this.skew = months;
      await this.pass();
      this.skew = 0;
    }
    // The helper goes by the server's clock, for which only a hold with no end is sure to stand.
    if (
      kind === 'delete' &&
      this.present.has(month) &&
      this.holds.some((hold) => hold.month === month && hold.last === Infinity)
    ) {
      await expect(rotatingCollection(this.db, 'events').deleteMany({})).rejects.toMatchObject({
        code: 'HELD',
      });
    }
    await this.pass(kind === 'confirm');
  }

  async expectNoAccident() {
    const found = await rotatingCollection(this.db, 'events').distinct('_id');
    const { periods, exports } = this.confirmed;
    for (const month of [...this.present].filter((one) => !found.includes(one))) {
      const copy = join(this.directory, this.db.databaseName, `events-${keyOf(month)}.bson.gz`);
      expect({
        month,
        isInWindow: month >= this.month - periods,
        isHeld: this.isHeld(month),
        lacksCopy: exports && !existsSync(copy),
        isToKeepAll: this.stated.hasFile && !this.stated.periods,
      }).toEqual({ month, isInWindow: false, isHeld: false, lacksCopy: false, isToKeepAll: false });
      this.present.delete(month);
      this.dropped++;
    }
  }
}

test('whatever happens to the settings, holds, clock and state, nothing goes that was to be kept', async () => {
  let dropped = 0;
  await fc.assert(
    fc.asyncProperty(fc.array(events, { minLength: 14, maxLength: 14 }), async (sequence) => {
      const world = new World();
      await world.begin();
      for (const next of sequence) {
        await world.apply(next);
        await world.expectNoAccident();
      }
      dropped += world.dropped;

      // Keeping everything would pass too, so it must also be able to finish the job.
      world.configure({ periods: 1, exports: false, hasFile: true });
      await world.pass();
      await world.pass(true);
      await world.expectNoAccident();
      expect(
        [...world.present].filter((month) => month < world.month - 1 && !world.isHeld(month)),
      ).toEqual([]);
    }),
    { ...SEEDED, numRuns: Number(process.env.RUNS ?? repetitions(3, 10)), endOnFailure: true },
  );
  expect(dropped).toBeGreaterThan(0);
}, 900_000);
