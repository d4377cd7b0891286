import { expect, test } from '@jest/globals';
import { ObjectId, UUID } from 'mongodb';
import { Calendar } from '../../src/model/period.js';
import { pipelineRequest, planRead } from '../../src/query/plan/planner.js';
import { fenceValidator } from '../../src/series/fence.js';
import { toMembers } from '../../src/series/members.js';
import { seriesShape } from '../../src/series/series.js';

const day = (n) => new Date(Date.UTC(2023, 0, 1 + n));

/** Plans a pipeline on fenced daily archives and a live collection. */
function plan(pipeline, { archives = 3, timeField = 'time', buffered = false, ...more } = {}) {
  const shape = seriesShape('events', new Calendar('day', 'UTC'), timeField);
  const listing = Array.from({ length: archives + 1 }, (_, n) => {
    const period = shape.calendar.at(day(n).getTime());
    return {
      name: n < archives ? shape.naming.part(period) : 'events',
      type: 'collection',
      options: n < archives ? { validator: fenceValidator({}, shape.time, period, true) } : {},
      info: { uuid: new UUID(n.toString(16).padStart(32, '0')) },
    };
  });
  const members = toMembers(shape, listing).all;
  const layout = { shape, members, collation: { locale: 'simple' }, ...more };
  return planRead(pipelineRequest(pipeline, buffered), { layout, options: {} });
}

const sizes = ({ commands }) => commands.map(({ members }) => members.length);
const group = (value) => ({ $group: { _id: '$key', value } });

test.each([
  [[{ $limit: 5 }], 'concatenate', undefined],
  [[{ $sort: { time: -1 } }], 'merge', { onServer: true }],
  [[{ $sort: { key: 1 } }], 'union', undefined],
  [[group({ $avg: '$n' })], 'group', { kind: 'union' }],
  [[group({ $push: '$n' })], 'union', undefined],
  [[{ $count: 'n' }, { $unionWith: 'events' }], 'union', undefined],
])('%j is planned as %s', (pipeline, kind, fallback) => {
  expect(plan(pipeline)).toMatchObject({ kind, ...(fallback && { fallback }) });
  expect(Boolean(plan(pipeline).fallback)).toBe(Boolean(fallback));
});

test('a bound skips archives as far as the precision of the time allows', () => {
  const last = day(1).getTime() - 1;
  expect(sizes(plan([{ $match: { time: { $gt: new Date(last) } } }]))).toHaveLength(3);
  const after = { _id: { $gt: ObjectId.createFromTime(Math.floor(last / 1000)) } };
  expect(sizes(plan([{ $match: after }], { timeField: '_id' }))).toHaveLength(4);
});

test('an operator prevents bundling, but text that spells one does not', () => {
  const find = ($match) => sizes(plan([{ $match }], { archives: 23, buffered: true }));
  expect(find({ note: '$where' })).toEqual([3, 3, 3, 3, 3, 3, 3, 2, 1]);
  expect(find({ $or: [new Map([['$where', 'true']])] })).toEqual(Array(24).fill(1));
});

test('only repeatable results of archives are stored', () => {
  const stored = ($match) =>
    plan([{ $match }, { $count: 'n' }], { appendOnly: true }).commands.filter(
      ({ storedAs }) => storedAs,
    );
  expect(stored({ note: 'uses $$NOW and $rand' })).toHaveLength(3);
  expect(stored({ $expr: { $lt: ['$time', '$$NOW'] } })).toEqual([]);
  expect(stored({ $expr: { $lt: [{ $rand: {} }, 0.5] } })).toEqual([]);
});
