import type { Progress } from '../fleet/fan-out.js';

const LOG_INTERVAL_MS = 2000;
const CLEAR_LINE = '\r\x1b[K';

/** A log cannot redraw a line as a terminal does, so it gets a new line only every few seconds. */
export function showProgress(): Progress {
  const { stderr } = process;
  let shownAt = performance.now();
  return (done, total) => {
    const text = `Asking the nodes: ${done} of ${total} done`;
    if (stderr.isTTY && process.env.TERM !== 'dumb') stderr.write(CLEAR_LINE + (done < total ? text : ''));
    else if (done < total && performance.now() - shownAt >= LOG_INTERVAL_MS) {
      shownAt = performance.now();
      stderr.write(`${text}\n`);
    }
  };
}
