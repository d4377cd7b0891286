export const CLUSTERED = { clusteredIndex: { key: { _id: 1 }, unique: true } };

export const range = (length) => Array.from({ length }, (_, n) => n);

export const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

export const daysAgo = (days) => new Date(Date.now() - days * 86_400_000);

/** The `n` of each document, in the cursor's order. */
export const numbers = async (cursor) => (await cursor.toArray()).map(({ n }) => n);
