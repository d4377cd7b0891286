/** How often to repeat something: `full` with FULL=1, and otherwise `quick`. */
export const repetitions = (quick, full) => (process.env.FULL === '1' ? full : quick);
