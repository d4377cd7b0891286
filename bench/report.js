import { OURS } from './measure.js';

const figure = (value) =>
  Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 3 });

/** How many times better than the best of those that the target names. Below 1 is worse. */
function ratioOf({ figures, target }) {
  const { [OURS]: ours, ...others } = figures;
  const rivals = (target?.against ?? Object.keys(others)).map((name) => others[name]);
  return rivals.length > 0 ? Math.min(...rivals) / ours : undefined;
}

export const TABLE_HEAD =
  '| Work | mongo-rotate | Others | Ratio | Target |\n| --- | --: | --- | --: | --- |';

export function tableRow(row) {
  const { work, unit, figures, target, limit } = row;
  const { [OURS]: ours, ...others } = figures;
  const ratio = ratioOf(row);
  const verdict = (wanted, isMet) => `${wanted}: ${isMet ? 'met' : '**missed**'}`;
  const cells = [
    work,
    `${figure(ours)} ${unit}`,
    Object.entries(others)
      .map(([name, value]) => `${name.replace('$unionWith', '`$&`')} ${figure(value)}`)
      .join(', '),
    ratio ? `${figure(ratio)}x` : '',
    target
      ? verdict(`${figure(target.atLeast)}x`, ratio >= target.atLeast)
      : limit
        ? verdict(`under ${figure(limit)}`, ours < limit)
        : '',
  ];
  return `| ${cells.join(' | ')} |`;
}

/** Each ratio as a bar from 1x, on a logarithmic scale, with a tick at its target. */
export function chart(rows) {
  const drawn = rows.filter((row) => ratioOf(row));
  const x = (ratio) => Math.round(470 + 95 * Math.log10(Math.min(Math.max(ratio, 0.05), 5000)));
  const bottom = 50 + drawn.length * 22;
  const grid = [0.1, 1, 10, 100, 1000].map(
    (ratio) =>
      `<path d="M${x(ratio)} 42V${bottom}" stroke="${ratio === 1 ? '#333' : '#ddd'}"/><text x="${x(ratio)}" y="38" text-anchor="middle">${ratio}x</text>`,
  );
  const bars = drawn.map((row, position) => {
    const ratio = ratioOf(row);
    const y = 50 + position * 22;
    const [left, right] = [x(1), x(ratio)].sort((a, b) => a - b);
    const tick = row.target
      ? `<path d="M${x(row.target.atLeast)} ${y - 2}v18" stroke="#000" stroke-width="2"/>`
      : '';
    return `<text x="330" y="${y + 11}" text-anchor="end">${row.work}</text><rect x="${left}" y="${y}" width="${right - left}" height="14" fill="${ratio >= 1 ? '#2a7f62' : '#c8553d'}"/>${tick}<text x="890" y="${y + 11}" text-anchor="end">${figure(ratio)}x</text>`;
  });
  const title =
    '<text x="10" y="18" font-weight="bold">mongo-rotate against the alternatives: right of 1x is better, and a tick marks the target</text>';
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 ${bottom + 8}" font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>\n${[title, ...grid, ...bars].join('\n')}\n</svg>\n`;
}
