// One run, for study: its score over time, its running jobs, and its jobs in order, as a tree or as a table.

import { address, jobKey, link, runLink } from "./address.js";
import { byId, choice, dotted, empty, h, show, tabs } from "./dom.js";
import { ago, count, duration, literal, membersOf, number, plural } from "./format.js";
import { groupBy } from "./history.js";
import { liveText } from "./live.js";
import { paged } from "./paging.js";
import { iterationRow } from "./runs.js";
import { chooseScore, showScore } from "./score.js";
import { filterWords, matches, namedSquare, outcomeBadge, showKey, tally } from "./squares.js";
import { sweepsOf, sweepTable, varyingParams } from "./sweep.js";
import { hasBranches, treeRows } from "./tree.js";

const FIRST_ROWS = 200;
const MOST_FOLLOWED = 4;
const LIVE_LINES = 4;
// An iteration with more jobs than this is a row of squares.
const MOST_NAMED = 6;

export const followedJobs = (run) => run?.jobs.filter((job) => job.status === "running").slice(0, MOST_FOLLOWED) ?? [];

function jobRow(job, { score, params }, lead) {
  const value = score.of(job);
  const told = membersOf(job.params).filter(([name]) => params.includes(name)).map(([name, given]) => `${name}=${literal(given)}`);
  const about = job.error ?? told.join(" ");
  return h("div.step", { "data-key": jobKey(job) },
    lead,
    namedSquare(job),
    h("small.about", { title: about }, about),
    job === score.best && h("small.best", "best"),
    outcomeBadge(job),
    h("b.figure", value !== undefined && number(value)));
}

function orderView(run, words, columns) {
  const found = [...groupBy(run.jobs, (job) => job.iteration)].filter(([, jobs]) => jobs.some((job) => matches(words, job)));
  const [shown, more] = paged(`${run.name}/order`, found, FIRST_ROWS, "iterations");
  const rows = ([iteration, jobs]) => (jobs.length > MOST_NAMED
    ? iterationRow(run, iteration, jobs, words)
    : jobs.filter((job) => matches(words, job)).map((job, index) => jobRow(job, columns, h("span.turn", !index && `#${iteration}`))));
  return [shown.map(rows), more];
}

function treeView(run, words, columns) {
  const [shown, more] = paged(`${run.name}/tree`, treeRows(run, (job) => matches(words, job)), FIRST_ROWS, "jobs");
  const lead = (job, rails) => [h("span.turn", `#${job.iteration}`), rails.map((rail) => h("span.rail", { "data-rail": rail }))];
  return [shown.map(({ job, rails }) => jobRow(job, columns, lead(job, rails))), more];
}

function showRunning(run, nowMs) {
  const jobs = followedJobs(run);
  const all = run.jobs.filter((job) => job.status === "running").length;
  const tail = (job) => liveText(job).trimEnd().split("\n").slice(-LIVE_LINES).join("\n");
  byId("running-now").hidden = !jobs.length;
  show(byId("running-now"),
    h("h2", "Running now", h("small", all > jobs.length && `the first ${jobs.length} of ${count(all)}`)),
    h("div", { "data-arrows": "" }, jobs.map((job) =>
      h("div.live", { "data-key": job.id },
        h("div.step", namedSquare(job), h("small.about", `for ${duration(nowMs - job.started_ms)}`), outcomeBadge(job)),
        tail(job) && h("pre", tail(job))))));
}

function showHead(name, run, record, nowMs, score) {
  const jobs = run?.jobs ?? [];
  const facts = dotted(
    jobs.length > 0 && [plural(new Set(jobs.map((job) => job.iteration)).size, "iteration"), tally(jobs), ago(nowMs - run.lastMs)],
    !record?.isWhole && "reading its record…");
  show(byId("run-head"),
    h("div.controls",
      h("h2", h("a", { href: runLink(null) }, "Runs"), h("span.faint", "/"), h("span.name", { id: "run-name", tabindex: -1 }, name)),
      score?.name !== undefined && h("div.controls",
        choice("Score", "score", score.names.map((key) => [key, key]), score.name),
        choice("Best is", "best", [["", "highest"], ["lowest", "lowest"]], address().best ?? ""))),
    h("p.facts", facts));
}

export function showRun(store) {
  const { run: name, view: chosenView, sweep: chosenSweep } = address();
  const run = store.runs.get(name);
  const record = store.records.get(name);
  const box = byId("run-jobs");
  if (!run?.jobs.length) {
    showHead(name, run, record, store.status.now_ms);
    byId("running-now").hidden = true;
    show(byId("score"));
    show(byId("run-views"));
    show(box, record?.isWhole && empty("This queue has no job of that run. It may have expired, or been removed."));
    return showKey(box);
  }

  const words = filterWords();
  const sweeps = sweepsOf(run.jobs);
  const isOneSweep = sweeps[0]?.jobs.length === run.jobs.length;
  const view = chosenView ?? (hasBranches(run) ? "tree" : isOneSweep ? "table" : "order");
  const score = chooseScore(run.jobs);
  const columns = { score, params: varyingParams(run.jobs) };
  showHead(name, run, record, store.status.now_ms, score);
  showScore(byId("score"), run, score, words);
  showRunning(run, store.status.now_ms);

  const sweep = sweeps.find(({ key }) => key === chosenSweep) ?? (chosenSweep === "all" ? null : sweeps.at(-1));
  const tab = (key, text) => [text, link({ view: key }), view === key];
  show(byId("run-views"),
    tabs("How to show the jobs", [tab("order", "In order"), tab("tree", "Tree"), tab("table", "Table")]),
    view === "table" && sweeps.length > 0 && !isOneSweep &&
      choice("Show", "sweep", [["all", "All jobs"], ...sweeps.map(({ key, label }) => [key, label])], sweep?.key ?? "all"));
  if (!run.jobs.some((job) => matches(words, job))) show(box, empty("No job matches."));
  else if (view === "table") show(box, sweepTable(run, sweep?.jobs ?? run.jobs, words, score));
  else show(box, (view === "tree" ? treeView : orderView)(run, words, columns));
  showKey(box);
}
