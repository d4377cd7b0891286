import { expect, test } from '@jest/globals';
import { BSONRegExp, ObjectId } from 'mongodb';
import { checkedFilter } from '../../src/policies/erase/filter.js';

test.each([
  [undefined],
  ['ann'],
  [[{ user: 'ann' }]],
  [{}],
  [new Map()],
  [{ user: undefined }],
  [{ tenant: 1, user: { $in: [undefined] } }],
  [{ user: () => 'ann' }],
  [{ $comment: 'ann' }],
  [{ $and: [{}] }],
  [{ $and: [{ $or: [{ user: 'ann' }, {}] }] }],
  [{ $nor: [{ user: { $in: [] } }] }],
  [{ $expr: true }],
  [{ $expr: { $eq: [1, 1] } }],
  [{ $jsonSchema: {} }],
  [{ user: { $nin: [] } }],
  [{ user: { $not: { $in: [] } } }],
  [{ _id: { $exists: true } }],
  [{ _id: { $ne: null } }],
  [{ user: new RegExp('') }],
  [{ user: new BSONRegExp('.*') }],
  [{ user: { $regex: '^', $options: 'i' } }],
  [{ $where: 'this.user == "ann"' }],
  [{ $text: { $search: 'ann' } }],
  [{ user: 'ann', $sampleRate: 0.5 }],
])('an erase refuses %j', (filter) => {
  expect(() => checkedFilter(filter)).toThrow(expect.objectContaining({ code: 'USAGE' }));
});

test.each([
  [{ user: 'ann' }],
  [{ user: '' }],
  [{ user: null }],
  [{ user: {} }],
  [{ user: { $in: [] } }],
  [{ user: { $exists: true } }],
  [{ user: /^ann/ }],
  [{ user: { $regex: '^$' } }],
  [{ _id: new ObjectId() }],
  [{ $and: [{}, { user: 'ann' }], $comment: 'x' }],
  [{ $or: [{ $expr: false }, { user: 'ann' }] }],
  [{ $expr: { $eq: ['$from', '$to'] } }],
])('an erase takes %j', (filter) => {
  expect(checkedFilter(filter)).toEqual(filter);
});
