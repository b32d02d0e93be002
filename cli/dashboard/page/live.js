// What running jobs have printed so far.

import { jobKey } from "./address.js";
import { ask } from "./api.js";

const MOST_CHARACTERS = 32 << 10;

const texts = new Map();

export const liveText = (job) => texts.get(jobKey(job))?.text ?? "";

// Reads what the job has printed since the last call. Gives its state, or null if it is no longer pending.
export async function follow(job) {
  const known = texts.get(jobKey(job)) ?? { text: "" };
  const { pending, entries } = await ask("live", { run: job.run, id: job.id, after: known.mark });
  for (const { mark, started_ms: startedMs, stdout, stderr } of entries) {
    // A job that starts again prints everything again.
    const before = startedMs === known.startedMs ? known.text : "";
    Object.assign(known, { mark, startedMs, text: (before + (stdout ?? "") + (stderr ?? "")).slice(-MOST_CHARACTERS) });
  }
  texts.set(jobKey(job), known);
  return pending;
}

export function forgetAllBut(jobs) {
  const kept = new Set(jobs.map(jobKey));
  for (const key of texts.keys()) {
    if (!kept.has(key)) texts.delete(key);
  }
}
