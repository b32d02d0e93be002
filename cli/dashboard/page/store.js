// All that the page knows of the queue, and the calls that keep it fresh.

import { jobKey, letterKey } from "./address.js";
import { ask } from "./api.js";
import { History, groupBy } from "./history.js";
import { heardWorkers } from "./warnings.js";

const LISTED_RUNS = 200;

// One ending is noted in several places, whose times can differ a little.
const SAME_TIME_MS = 1000;

// The jobs in a run's record. They come a page at a time, and then as they end.
class RunRecord {
  jobs = new Map();
  isWhole = false;
  // Jobs that ended before this have expired or been removed.
  keptFromMs = 0;
  readMs = 0;
  #cursor;

  async readMore(run, nowMs) {
    const page = await ask("run", { run, after: this.#cursor });
    if (page.first_ms === null) this.jobs.clear();
    for (const { params, ...job } of page.jobs) {
      // The params of a job that version 0.1.0 ended are unknown, which is not the same as none.
      this.jobs.set(job.id, { ...job, run, seq: job.seq || null, ...(job.recorded && { params }) });
    }
    for (const job of this.jobs.values()) {
      if (job.recorded && job.ended_ms < page.first_ms) this.jobs.delete(job.id);
    }
    this.#cursor = page.cursor;
    this.isWhole = page.is_whole;
    this.keptFromMs = page.first_ms ?? nowMs;
    this.readMs = nowMs;
  }
}

const inOrder = (a, b) =>
  a.iteration - b.iteration || (a.seq ?? Infinity) - (b.seq ?? Infinity) || a.ended_ms - b.ended_ms || 0;

class Run {
  byKey = new Map();
  recorded = 0;
  isPartial = false;
  lastMs = 0;
  #jobs;

  constructor(name) {
    this.name = name;
  }

  // By iteration, and then as they were sent.
  get jobs() {
    return (this.#jobs ??= [...this.byKey.values()].sort(inOrder));
  }

  find(id) {
    return this.byKey.get(jobKey({ run: this.name, id }));
  }

  // A replayed job has several endings, each with its own `seq`, and the last counts.
  addEnded(job) {
    const first = this.find(job.id);
    // A worker of version 0.1.0 does not mark the message that it refuses for taking another job's id.
    if (job.mark && !job.v && job.status === "invalid" && first?.status === "ok") job = { ...job, refused: true };
    const known = this.byKey.get(jobKey(job));
    const isSameEnding = known && (known.seq ?? null) === (job.seq ?? null) && known.status === job.status;
    if (isSameEnding) this.byKey.set(jobKey(job), { ...known, ...job, ended_ms: job.ended_ms ?? known.ended_ms });
    else if (!(known?.ended_ms > job.ended_ms)) this.byKey.set(jobKey(job), job);
    this.lastMs = Math.max(this.lastMs, job.ended_ms);
  }

  // It may have ended between the server's two readings.
  addPending(job) {
    if (!(this.find(job.id)?.ended_ms >= job.queued_ms)) this.byKey.set(jobKey(job), job);
    this.lastMs = Math.max(this.lastMs, job.queued_ms);
  }
}

export class Store {
  history = new History();
  status = null;
  pending = [];
  letters = [];
  runs = new Map();
  records = new Map();
  #index = { runs: [], is_whole: false, readMs: 0 };
  #named = [];
  #lettersStamp = null;

  // `run` is the one that is being studied, if any, and `name` is part of the names of others to look for.
  async refresh({ run, name, letterCount }) {
    const overview = await ask("overview", { after: this.history.mark, letters: 1, run });
    const { status } = overview;
    if (this.history.hasLostData(status)) this.records.clear();
    this.history.add(overview);
    this.status = status;
    const heard = new Set(heardWorkers(status).map((worker) => worker.name));
    this.pending = overview.pending.map((job) => ({ ...job, isLost: job.status === "running" && !heard.has(job.worker) }));

    const stamp = [run, letterCount, status.dead_letters, overview.letters.map(letterKey)].join();
    if (stamp !== this.#lettersStamp) this.letters = await ask("letters", { most: letterCount, run });
    this.#lettersStamp = stamp;

    if (!run) {
      this.#index = { ...(await ask("runs", { most: LISTED_RUNS })), readMs: status.now_ms };
      this.#named = name && !this.#index.is_whole ? (await ask("runs", { most: LISTED_RUNS, name })).runs : [];
    }
    this.#collect();
  }

  get listsAllRuns() {
    return this.#index.is_whole;
  }

  // Reads the next page of a run's record.
  async readRecord(run) {
    if (!this.records.has(run)) this.records.set(run, new RunRecord());
    await this.records.get(run).readMore(run, this.status.now_ms);
    this.#collect();
  }

  // The time before which the jobs of this one's run are known to have expired or been removed.
  #keptFrom(job, listed) {
    const { runs, is_whole: isWhole, readMs } = this.#index;
    const record = this.records.get(job.run);
    if (record?.readMs >= readMs) return record.keptFromMs;
    const wouldBeListed = isWhole || job.ended_ms > runs.at(-1)?.last_ms;
    return listed.get(job.run)?.first_ms ?? (wouldBeListed ? readMs : 0);
  }

  #collect() {
    const runs = new Map();
    const runOf = (name) => runs.get(name) ?? runs.set(name, new Run(name)).get(name);
    const listed = new Map([...this.#index.runs, ...this.#named].map((entry) => [entry.run, entry]));
    const deaths = groupBy(this.letters, ({ run, id, status }) => `${run}/${id}/${status}`);
    const isDead = (job) =>
      deaths.get(`${job.run}/${job.id}/${job.status}`)?.some((letter) => Math.abs(letter.died_ms - job.ended_ms) < SAME_TIME_MS);
    const addEnded = (job) => runOf(job.run).addEnded(isDead(job) ? { ...job, isDead: true } : job);
    // The stream of ended jobs outlasts their records. A refused message has no record, and goes with its id's job.
    const isKept = (job) => job.run !== null && (!job.v || job.ended_ms + SAME_TIME_MS >= this.#keptFrom(job, listed));

    for (const { run, jobs, last_ms: lastMs } of listed.values()) Object.assign(runOf(run), { recorded: jobs, lastMs });
    this.history.jobs.filter((job) => !job.refused && isKept(job)).forEach(addEnded);
    for (const [run, record] of this.records) {
      if (this.#index.is_whole && this.#index.readMs > record.readMs && !listed.has(run)) this.records.delete(run);
      else record.jobs.forEach(addEnded);
    }
    for (const job of this.pending) runOf(job.run).addPending(job);
    this.history.jobs.filter((job) => job.refused && (isKept(job) || runs.get(job.run)?.find(job.id))).forEach(addEnded);
    for (const busy of this.status.runs) runOf(busy.run).busy = busy;
    for (const run of runs.values()) {
      const record = this.records.get(run.name);
      run.isPartial = run.recorded > run.byKey.size && !(record?.isWhole && record.readMs >= run.lastMs);
    }
    this.runs = runs;
  }
}
