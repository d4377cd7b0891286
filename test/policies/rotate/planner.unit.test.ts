import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { UUID } from 'mongodb';
import { Calendar, overlaps, UNITS } from '../../../src/model/period.js';
import { heldPeriods } from '../../../src/series/holds.js';
import { parseConfig } from '../../../src/config/schema.js';
import { planArchives } from '../../../src/policies/rotate/plan/archives.js';
import { planLive } from '../../../src/policies/rotate/plan/live.js';
import { seriesShape } from '../../../src/series/series.js';
import { AWKWARD_ZONES, instants, SEEDED } from '../../support/arbitraries.js';

const calendars = fc.tuple(fc.constantFrom(...UNITS), fc.constantFrom(...AWKWARD_ZONES));
const definition = { options: {}, indexes: [] };

function policyOf([period, timezone], series = {}) {
  const [config] = parseConfig({ timezone, collections: { events: { period, ...series } } }).series;
  return {
    config,
    ...seriesShape('events', new Calendar(period, timezone)),
    settings: { policy: 'rotate', timeField: 'time', period, timezone },
  };
}

test('however the ticks fall, each period that is seen is rotated exactly once, under its own name', () => {
  const gaps = fc.array(fc.oneof(fc.constant(0), fc.double({ min: 0, max: 2.5, noNaN: true })), {
    minLength: 1,
    maxLength: 25,
  });
  fc.assert(
    fc.property(calendars, instants, gaps, (kind, start, fractions) => {
      const policy = policyOf(kind);
      const { calendar, settings } = policy;
      const state = { _id: 'events', format: 1, settings, live: undefined };
      const taken = new Set();
      const seen = new Set();
      let uuid = new UUID();
      let now = start;
      for (const fraction of fractions) {
        // A fraction of 0 stands for the very instant of the next boundary.
        const { start: from, end } = calendar.at(now);
        now = fraction === 0 ? end : now + Math.round(fraction * (end - from));
        seen.add(`events-${calendar.at(now).key}`);
        const live = { uuid, definition, documents: 1, bytes: 1, empty: false };
        const { steps } = planLive(
          {
            now,
            state,
            settings,
            live,
            desired: definition,
            archives: [],
            taken,
            canModify: true,
          },
          policy,
          {},
        );
        for (const step of steps) {
          if (step.action === 'record') Object.assign(state, step.set);
          if (step.action !== 'rotate') continue;
          taken.add(step.to);
          state.live = { uuid: (uuid = new UUID()), period: step.period };
        }
        expect(state.live.period).toBe(calendar.at(now).key);
      }
      expect([...taken]).toEqual([...seen].slice(0, -1));
    }),
    { ...SEEDED, numRuns: 200 },
  );
});

const archiveSets = fc.uniqueArray(
  fc.record({ age: fc.nat(20), bytes: fc.nat(100), held: fc.nat(5).map((n) => n === 0) }),
  { selector: ({ age }) => age },
);

function planFor(policy, now, shapes, request) {
  const { calendar, settings } = policy;
  const archives = shapes
    .toSorted((a, b) => b.age - a.age)
    .map((shape) => {
      const period = calendar.shift(calendar.at(now), -shape.age);
      return {
        ...shape,
        name: `events-${period.key}`,
        id: period.key,
        role: 'archive',
        period,
        part: 1,
        options: {},
        toKeep: 0,
      };
    });
  const holds = archives.filter(({ held }) => held).map(({ period }) => ({ period: period.key }));
  const state = { _id: 'events', format: 1, settings, holds };
  const facts = {
    now,
    state,
    settings,
    open: calendar.at(now),
    held: heldPeriods(calendar, state, now),
    archives,
    unfiled: [],
    doubtful: [],
    exports: [],
    ttl: { suspend: [], resume: [] },
    otherBytes: 10,
    viewIsCurrent: true,
  };
  const plan = planArchives(facts, policy, { prune: true, ...request });
  return {
    ...facts,
    plan,
    dropped: plan.steps.filter(({ action }) => action === 'drop').map(({ archive }) => archive),
  };
}

test('retention by periods drops exactly the old archives that are not held, or else pauses', () => {
  fc.assert(
    fc.property(
      calendars,
      instants,
      archiveSets,
      fc.integer({ min: 1, max: 15 }),
      fc.boolean(),
      (kind, now, shapes, periods, yes) => {
        const { archives, dropped, plan } = planFor(
          policyOf(kind, { retention: { periods } }),
          now,
          shapes,
          { yes },
        );
        const old = archives.filter(({ age, held }) => age > periods && !held);
        const pauses = old.length > 3 && !yes;
        expect(dropped).toEqual(pauses ? [] : old);
        expect(plan.attention.map(({ kind }) => kind)).toEqual(pauses ? ['paused'] : []);
      },
    ),
    { ...SEEDED, numRuns: 300 },
  );
});

test('retention by size takes the oldest, no more than it must, and nothing held', () => {
  fc.assert(
    fc.property(
      calendars,
      instants,
      archiveSets,
      fc.integer({ min: 1, max: 600 }),
      (kind, now, shapes, maxSize) => {
        const { archives, dropped, held } = planFor(
          policyOf(kind, { retention: { maxSize } }),
          now,
          shapes,
          { yes: true },
        );
        const free = archives.filter(
          ({ period }) => !held.some((range) => overlaps(range, period)),
        );
        const left = archives
          .filter((archive) => !dropped.includes(archive))
          .reduce((sum, { bytes }) => sum + bytes, 10);
        expect(dropped).toEqual(free.slice(0, dropped.length));
        expect(left <= maxSize || dropped.length === free.length).toBe(true);
        expect(left + (dropped.at(-1)?.bytes ?? Infinity)).toBeGreaterThan(maxSize);
      },
    ),
    { ...SEEDED, numRuns: 300 },
  );
});
