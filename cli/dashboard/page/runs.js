// Runs, their iterations, and a square for each ended job.

import { empty, h, show } from "./dom.js";
import { ago, count, duration, plural } from "./format.js";
import { groupBy } from "./history.js";

const PAGE = { runs: 20, iterations: 5, jobs: 40 };

// So that a status does not rest on colour alone.
const LETTERS = { error: "E", rejected: "R", denied: "D", limit: "L", crashed: "C", invalid: "I", failed: "F", cancelled: "×" };

// How many items each list shows, where the user has asked for more.
const lengths = new Map();

export function showMore(list, length) {
  lengths.set(list, Number(length));
}

// The first items of a list, and a button for the rest.
function paged(list, items, noun) {
  const length = lengths.get(list) ?? PAGE[noun];
  const attributes = { "data-action": "more", "data-key": list, "data-length": length * 4 };
  const button = items.length > length && h("button.link", attributes, `${count(items.length - length)} more ${noun}`);
  return [items.slice(0, length), button];
}

function square(job, chosenMark) {
  const leaks = job.layers.includes("lookahead");
  const label = `${job.id}: ${job.status}${leaks ? ", looks ahead" : ""}, ${duration(job.run_ms)}`;
  const attributes = {
    "data-key": job.mark,
    "data-action": "job",
    "data-tone": leaks ? "lookahead" : job.status,
    "aria-pressed": job.mark === chosenMark,
    "aria-label": label,
    title: label,
  };
  return h("button.square", attributes, leaks ? "A" : LETTERS[job.status]);
}

function iterationRow(run, iteration, jobs, chosenMark) {
  const [shown, more] = paged(`${run}:${iteration}`, jobs, "jobs");
  const good = jobs.filter((job) => job.status === "ok").length;
  return h("div.iteration", { "data-key": iteration },
    h("span", `#${iteration}`),
    h("div.squares", shown.map((job) => square(job, chosenMark)), more),
    h("small", `${count(good)} of ${count(jobs.length)} ok`));
}

function runBlock(run, jobs, pending, nowMs, chosenMark) {
  const iterations = [...groupBy(jobs, (job) => job.iteration)].sort(([a], [b]) => b - a);
  const [shown, more] = paged(`${run}:`, iterations, "iterations");
  const facts = [
    pending?.running && `${count(pending.running)} running`,
    pending?.waiting && `${count(pending.waiting)} waiting`,
    jobs.length && plural(iterations.length, "iteration"),
    jobs.length && ago(nowMs - jobs.at(-1).ended_ms),
  ];
  return h("div.run", { "data-key": run },
    h("h3", h("span.name", run), h("small", facts.filter(Boolean).join(" · "))),
    shown.map(([iteration, group]) => iterationRow(run, iteration, group, chosenMark)),
    more);
}

export function showRuns(box, status, history, filter, chosenMark) {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (...texts) => words.every((word) => texts.some((text) => text.toLowerCase().includes(word)));
  const ended = groupBy(
    history.jobs.filter((job) => job.run !== null && matches(job.run, job.id, job.status, ...job.layers)),
    (job) => job.run,
  );
  const pending = new Map(status.runs.filter(({ run }) => ended.has(run) || matches(run)).map((run) => [run.run, run]));
  // The run that began last comes first. An order by activity would shuffle the list under the pointer.
  const [shown, more] = paged(":", [...new Set([...ended.keys(), ...pending.keys()])].reverse(), "runs");
  const nothing = words.length
    ? empty("No job matches.")
    : empty("No job yet. Send one with ", h("code", "paddock submit FILE --run R --iteration 0"), ".");
  show(box, shown.map((run) => runBlock(run, ended.get(run) ?? [], pending.get(run), status.now_ms, chosenMark)),
    more, !shown.length && nothing);
}
