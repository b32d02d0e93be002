// The ended jobs that the page knows of, oldest first: those that Redis kept, and those seen since.

const MOST_JOBS = 50000;
const FULL_ANSWER = 10000;

export const total = (counts) => Object.values(counts).reduce((sum, number) => sum + number, 0);

export const latency = (job) => job.queue_ms + job.run_ms;

export function quantile(values, share) {
  return Float64Array.from(values).sort()[Math.ceil(values.length * share) - 1];
}

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

export class History {
  jobs = [];
  #ended = 0;

  get mark() {
    return this.jobs.at(-1)?.mark ?? "0-0";
  }

  // Before this time, jobs ended of which there is no record.
  get completeFrom() {
    return this.#ended > this.jobs.length && this.jobs.length ? this.jobs[0].ended_ms : 0;
  }

  hasLostData(status) {
    return total(status.ended) < this.#ended;
  }

  add({ status, recent }) {
    // Redis has lost its data, or may have dropped records while this tab was hidden, which would show as a lull.
    if (this.hasLostData(status) || recent.length >= FULL_ANSWER) this.jobs = [];
    this.#ended = total(status.ended);
    this.jobs = this.jobs.concat(recent).slice(-MOST_JOBS);
  }

  since(ms) {
    return this.jobs.filter((job) => job.ended_ms >= ms);
  }
}
