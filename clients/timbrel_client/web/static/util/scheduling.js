// Ordering and rate limiting of requests.

export const delay = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Return a function that runs `job`. Calls during a run are coalesced into one more run. */
export function coalesceCalls(job) {
  let activeRun = null;
  let isRequested = false;
  async function runWhileRequested() {
    try {
      do {
        isRequested = false;
        await job();
      } while (isRequested);
    } finally {
      activeRun = null;
    }
  }
  return () => {
    isRequested = true;
    return (activeRun ??= runWhileRequested());
  };
}

/** Wait after a job that took `duration` milliseconds, so that the daemon can do other work. */
export const backOff = (duration) => delay(Math.min(10_000, 4 * duration));

/** Like `coalesceCalls`, but back off after each run of `job`. */
export function throttleCalls(job) {
  return coalesceCalls(async () => {
    const startTime = performance.now();
    await job();
    await backOff(performance.now() - startTime);
  });
}

/** Runs writes sequentially, in the order in which they were enqueued. */
export class WriteQueue {
  /** The number of writes ever enqueued, and of those that have not finished. */
  enqueuedCount = 0;
  pendingCount = 0;
  #lastWrite = Promise.resolve();

  constructor() {
    addEventListener("beforeunload", (event) => this.pendingCount && event.preventDefault());
  }

  /**
   * Run `write` after all earlier writes. The returned promise is distinct from the queue's, so an
   * unhandled rejection is reported.
   */
  async enqueueWrite(write) {
    this.enqueuedCount++;
    this.pendingCount++;
    const result = this.#lastWrite.then(write).finally(() => this.pendingCount--);
    this.#lastWrite = result.catch(() => {});
    return result;
  }

  /** Return the result of `load()`, and repeat it until no write has overlapped it. */
  async readAfterWrites(load) {
    for (;;) {
      const countBeforeLoad = this.enqueuedCount;
      await this.#lastWrite;
      if (countBeforeLoad !== this.enqueuedCount) continue;
      const result = await load();
      if (countBeforeLoad === this.enqueuedCount) return result;
    }
  }
}
