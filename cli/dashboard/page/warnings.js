// What is wrong with the queue. It stands in the header, which stays in view.

import { byId, h, show } from "./dom.js";
import { bytes, duration, plural } from "./format.js";

// A worker reports at least once a second, but Redis counts it as alive until its lease ends.
const SILENCE_MS = 3000;

export const isSilent = (worker, status) => status.now_ms - worker.seen_ms > SILENCE_MS;

export const heardWorkers = (status) => status.workers.filter((worker) => !isSilent(worker, status));

// How many jobs count as running though their workers are silent or gone.
export const lostJobs = (status) => heardWorkers(status).reduce((left, worker) => left - worker.busy, status.running);

// Each is [tone, a word or two for the header, a sentence].
function warningsOf(status) {
  const { workers, memory } = status;
  const heard = heardWorkers(status);
  const silent = workers.filter((worker) => isSilent(worker, status));
  const lost = lostJobs(status);
  const depth = status.waiting + status.unread;
  const silentNames = silent.length === 1 ? `Worker ${silent[0].name} has` : `${silent.length} workers have`;
  const silenceMs = status.now_ms - Math.max(...silent.map((worker) => worker.seen_ms));
  const waiting = depth > 0 ? `, with ${plural(depth, "job")} waiting` : "";
  return [
    !workers.length && ["error", "No worker", [`No worker is alive${waiting}. Start one with `, h("code", "paddock worker"), "."]],
    silent.length > 0 && ["error", "Silent worker", `${silentNames} not been heard for ${duration(silenceMs)}.`],
    lost > 0 && ["error", "Lost jobs",
      `${plural(lost, "job")} may have been lost with a worker. A live worker takes such a job up once its lease ends.`],
    heard.length > 0 && depth > 0 && heard.every((worker) => worker.state === "paused" || worker.state === "draining") &&
      ["limit", "Not serving", `Every worker is paused or draining${waiting}.`],
    memory?.max > 0 && memory.used >= memory.max && ["error", "Redis is full", `Redis is full at ${bytes(memory.max)}, so it refuses new jobs.`],
    !status.workers_agree && ["limit", "Workers differ", "The workers differ in their policies or limits."],
  ].filter(Boolean);
}

// `status` is the last that was seen, if any, and `problem` is why there is no newer one.
export function showWarnings(status, problem) {
  let warnings = [];
  if (problem?.status === 401) {
    warnings = [["locked", "Locked"]];
  } else if (problem) {
    const what = problem.status === 503 ? "Redis is unavailable" : problem.isRefusal ? "Refused" : "No answer";
    warnings = [["error", what, `${what}: ${problem.message}. Trying again${status ? "; below is what was last seen" : ""}.`]];
  } else if (status) {
    warnings = warningsOf(status);
  }
  const [tone, word] = warnings[0] ?? (status ? ["ok", "Live"] : ["waiting", "Loading"]);
  byId("health").dataset.tone = tone;
  show(byId("health"), word);
  const sentences = warnings.filter(([, , sentence]) => sentence).map(([, , sentence]) => h("span", sentence, " "));
  show(byId("warnings"), sentences.length > 0 && h("p.warning", { "data-tone": tone }, sentences));
}
