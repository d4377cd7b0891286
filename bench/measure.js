import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';

export const OURS = 'mongo-rotate';

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

export async function timed(work) {
  const began = performance.now();
  const answer = await work();
  return { ms: performance.now() - began, answer };
}

/**
 * Runs the contenders in turn, round after round and in a shifting order, for about `seconds`.
 * Each gets the round's number and gives `{ ms, answer }`; their answers must agree.
 */
export async function race(contenders, { rounds = 3, seconds = 0, warmUp = 0 } = {}) {
  const entries = Object.entries(contenders);
  const samples = Object.fromEntries(entries.map(([name]) => [name, []]));
  let deadline = Infinity;
  for (let round = -warmUp; round < rounds || performance.now() < deadline; round++) {
    if (round === 0) deadline = performance.now() + seconds * 1000;
    const answers = [];
    for (let turn = 0; turn < entries.length; turn++) {
      const [name, run] = entries[(turn + round + warmUp) % entries.length];
      const { ms, answer } = await run(round + warmUp);
      if (round >= 0) samples[name].push(ms);
      answers.push(answer);
      assert.deepEqual(answer, answers[0], `${name} gave another answer`);
    }
  }
  return Object.fromEntries(
    Object.entries(samples).map(([name, values]) => [name, median(values)]),
  );
}

/** Runs a program to its end, and gives what it printed. */
export async function execute(program, args) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'] });
  const [stdout, stderr, [code]] = await Promise.all([
    child.stdout.toArray(),
    child.stderr.toArray(),
    once(child, 'exit'),
  ]);
  assert.equal(code, 0, `${program} ${args[0]} failed: ${stderr.join('')}`);
  return stdout.join('');
}

export function command(...args) {
  return execute(process.execPath, ['dist/bin/mongo-rotate.js', ...args]);
}
