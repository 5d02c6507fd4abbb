import type { Progress } from '../fleet/fan-out.js';

const LOG_INTERVAL_MS = 2000;
const REDRAW_INTERVAL_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

/** A log cannot redraw a line as a terminal does, so it gets a new line only every few seconds. */
export function showProgress(what = 'Asking the nodes'): Progress {
  const { stderr } = process;
  let shownAt = performance.now();
  return (done, total) => {
    const text = `${what}: ${done} of ${total} done`;
    const redraws = stderr.isTTY && process.env.TERM !== 'dumb';
    const isDue = performance.now() - shownAt >= (redraws ? REDRAW_INTERVAL_MS : LOG_INTERVAL_MS);
    if (redraws && done === total) stderr.write(CLEAR_LINE);
    else if (done < total && (isDue || (redraws && done === 0))) {
      shownAt = performance.now();
      stderr.write(redraws ? CLEAR_LINE + text : `${text}\n`);
    }
  };
}
