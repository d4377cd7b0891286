/**
 * An `onProgress` with which a process signals itself when it reports a task that matches `stage`.
 * Without `afterMs` that is at once, so it cannot finish the task first. It tells its parent before.
 */
export function strikeAt({ stage, signal, afterMs }) {
  let isStruck = false;
  function strike() {
    process.send({ struck: signal });
    process.kill(process.pid, signal);
  }
  return ({ task }) => {
    if (isStruck || !new RegExp(stage).test(task)) return;
    isStruck = true;
    if (afterMs) setTimeout(strike, afterMs);
    else strike();
  };
}
