/** How often to repeat something: `full` with FULL=1, as in CI, and otherwise `quick`. */
export const repetitions = (quick, full) => (process.env.FULL === '1' ? full : quick);
