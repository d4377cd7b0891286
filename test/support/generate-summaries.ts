/** Pipelines that each collection can work out apart, from the choices of a `generator`. */
export function summaries({ below, pick, oneOf, some }, timeField) {
  const direction = () => pick(1, -1);
  const byId = { $sort: { _id: 1 } };
  // Each ends with `n`, so that there is one right answer.
  const sort = (...more) => ({
    ...pick(
      {},
      {
        [pick('mixed', 'word', 'size', 'list', 'gone', timeField, ...more)]: direction(),
      },
      { word: direction(), mixed: direction() },
    ),
    n: direction(),
  });
  // `$top` orders a path through an array differently from one plan to another.
  const sorted = () => ({ $sort: sort('items.x') });
  // Not `mixed`: on one collection, 8.0 spoils a MinKey that a grouping gives.
  const value = () => pick('$n', '$size', '$gone', '$items.x', { n: '$n', list: '$list' });
  const n = () => pick(1, 3, 500);
  const whole = () => pick('$n', '$size', '$gone', { $subtract: ['$k', 1] });
  const third = { $divide: ['$n', 3] };

  // An accumulator, and what then hides the differences that one collection allows itself.
  const rounded = (field) => ({ $round: [field, 6] });
  const inOrder = (input) => ({ $sortArray: { input, sortBy: 1 } });
  const sum = () => pick('$sum', '$avg');
  const anyOrder = () =>
    oneOf(
      () => [{ [sum()]: whole() }],
      () => [{ [sum()]: pick(third, { $subtract: [third, 50] }) }, rounded],
      () => [{ [sum()]: { $divide: [{ $toDecimal: whole() }, 100] } }],
      () => [{ [sum()]: { $cond: [{ $eq: ['$k', 1] }, { $toDecimal: '$n' }, whole()] } }],
      () => [{ $addToSet: pick('$k', '$size', '$gone', '$list') }, inOrder],
      () => [{ $addToSet: '$word' }, ($size) => ({ $size })],
      () => [{ [pick('$minN', '$maxN')]: { input: pick('$size', '$gone', '$list'), n: n() } }],
      () => [{ [pick('$top', '$bottom')]: { sortBy: sort(), output: value() } }],
      () => [{ [pick('$topN', '$bottomN')]: { sortBy: sort(), output: value(), n: n() } }],
    );
  const atAnEnd = () =>
    oneOf(
      () => [{ [pick('$first', '$last')]: value() }],
      () => [{ [pick('$firstN', '$lastN')]: { input: value(), n: n() } }],
    );

  function grouping(...kinds) {
    const all = some(3, () => oneOf(...kinds));
    const output = Object.fromEntries(all.map(([accumulator], at) => [`a${at}`, accumulator]));
    const $set = Object.fromEntries(
      all.map(([, settle = (field) => field], at) => [`a${at}`, settle(`$a${at}`)]),
    );
    const stages = pick(
      [{ $group: { _id: pick(null, '$k', '$gone', { $mod: ['$n', 70] }), ...output } }, byId],
      [{ $group: { _id: { k: '$k', gone: '$gone' }, ...output } }, byId],
      [{ $bucket: { groupBy: '$size', boundaries: [0, 100, 700], default: 'rest', output } }],
    );
    return [...stages, { $set }];
  }
  const window = () => [...pick([], [{ $skip: below(9) }]), { $limit: 1 + below(12) }];
  const after = () => pick([], [{ $project: { word: 1, n: 1 } }], [{ $set: { k: 0 } }]);
  const summary = () =>
    oneOf(
      () => grouping(anyOrder),
      () => grouping(anyOrder),
      () => [sorted(), ...grouping(atAnEnd, atAnEnd, anyOrder)],
      () => [sorted(), ...window(), ...after()],
    );
  const filtered = (stages) => [...pick([], [{ $match: { k: below(5) } }]), ...stages];
  const total = () => filtered([{ $count: 'n' }]);

  return () =>
    oneOf(
      summary,
      summary,
      () => [{ $facet: { a: filtered(summary()), b: summary(), total: total() } }],
      () => [
        sorted(),
        { $facet: { page: filtered(window()), ends: grouping(atAnEnd), total: total() } },
      ],
    );
}
