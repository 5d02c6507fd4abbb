/** Wraps a job so that runs never overlap. Calls made during a run share the one run that follows it. */
export function serial(job: () => Promise<void>): () => Promise<void> {
  let running: Promise<unknown> = Promise.resolve();
  let waiting: Promise<void> | undefined;
  return () => {
    if (waiting) return waiting;
    const next = running.then(() => {
      waiting = undefined;
      return job();
    });
    waiting = next;
    running = Promise.allSettled([next]);
    return next;
  };
}
