// Made-up access-log events, the same for the same seed.

/** Uniform in [0, 1), from a 32-bit xorshift. */
export function seededRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

const SECTIONS = ['docs', 'blog', 'shop', 'api', 'images'];
const STATUSES = [...Array(85).fill(200), ...Array(8).fill(304), 301, 301, 404, 404, 404, 403, 500];
const AGENTS = [
  'Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0',
  'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/138.0 Safari/537.36',
  'Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148',
  'curl/8.14.1',
];

export const HOSTS = 500;

export function hostName(number) {
  return `198.18.${number >> 8}.${number & 255}`;
}

export function accessEvent(random, time) {
  const pick = (items) => items[Math.floor(random() * items.length)];
  const page = () => {
    const number = Math.floor(random() ** 3 * 1000);
    return `/${SECTIONS[number % SECTIONS.length]}/page-${number}`;
  };
  return {
    host: hostName(Math.floor(random() * HOSTS)),
    time,
    method: random() < 0.9 ? 'GET' : 'POST',
    path: page(),
    protocol: 'HTTP/1.1',
    status: pick(STATUSES),
    response_size: Math.floor(random() ** 2 * 200_000),
    referrer: `https://example.com${page()}`,
    user_agent: pick(AGENTS),
  };
}

/** `count` events spread evenly from `start` up to `end`, in time order, a batch at a time. */
export function* accessEvents(random, start, end, count) {
  for (let done = 0; done < count; done += 10_000) {
    yield Array.from({ length: Math.min(10_000, count - done) }, (_, offset) =>
      accessEvent(random, new Date(+start + Math.floor(((done + offset) / count) * (end - start)))),
    );
  }
}
