// The list of runs, each with its latest iterations and a square for each job.

import { runLink } from "./address.js";
import { byId, dotted, empty, h, show } from "./dom.js";
import { ago, byName, count, plural } from "./format.js";
import { groupBy } from "./history.js";
import { paged } from "./paging.js";
import { filterWords, matches, showKey, square, tally } from "./squares.js";

const FIRST = { runs: 20, iterations: 4, jobs: 40 };

// When each run was last active, as of its first showing. An order by present activity would shuffle the list
// under the pointer.
const places = new Map();

function placeOf(run) {
  if (!places.has(run.name)) places.set(run.name, run.lastMs);
  return places.get(run.name);
}

// The totals are of all the iteration's jobs, whatever the filter hides.
export function iterationRow(run, iteration, jobs, words) {
  const [shown, more] = paged(`${run.name}:${iteration}`, jobs.filter((job) => matches(words, job)), FIRST.jobs, "jobs");
  return h("div.iteration", { "data-key": iteration },
    h("span", `#${iteration}`), h("div.squares", shown.map(square), more), h("small", tally(jobs)));
}

function runBlock(run, nowMs, words) {
  const iterations = [...groupBy(run.jobs, (job) => job.iteration)].reverse();
  const found = iterations.filter(([, jobs]) => jobs.some((job) => matches(words, job)));
  const [shown, more] = paged(`${run.name}:`, found, FIRST.iterations, "iterations");
  const facts = dotted(
    run.busy?.running > 0 && `${count(run.busy.running)} running`,
    run.busy?.waiting > 0 && `${count(run.busy.waiting)} waiting`,
    run.isPartial
      ? `${count(run.byKey.size)} of ${plural(run.recorded, "job")} shown`
      : iterations.length > 0 && plural(iterations.length, "iteration"),
    run.lastMs > 0 && ago(nowMs - run.lastMs),
  );
  return h("div.run", { "data-key": run.name },
    h("h3", h("a.name", { href: runLink(run.name), tabindex: -1 }, run.name), h("small", facts)),
    shown.map(([iteration, jobs]) => iterationRow(run, iteration, jobs, words)),
    more);
}

// Runs that a word names come first, in the order of their names, which puts "study-1" before "study-10".
function ranked(runs, words) {
  const rank = ({ name }) =>
    (words.includes(name.toLowerCase()) ? 0 : words.some((word) => name.toLowerCase().includes(word)) ? 1 : 2);
  return runs.sort((a, b) => rank(a) - rank(b) || (rank(a) < 2 ? byName(a.name, b.name) : placeOf(b) - placeOf(a)));
}

// Gives the runs that it shows.
export function showRuns(store) {
  const words = filterWords();
  const isFound = (run) =>
    words.every((word) => run.name.toLowerCase().includes(word)) || [...run.byKey.values()].some((job) => matches(words, job));
  const found = ranked([...store.runs.values()].filter(isFound), words);
  const [shown, more] = paged(":", found, FIRST.runs, "runs");
  const isPartial = !store.listsAllRuns || [...store.runs.values()].some((run) => run.isPartial);
  const nothing = words.length
    ? empty("No job matches.")
    : empty("No job yet. Send one with ", h("code", "paddock submit FILE --run R --iteration 0"), ".");
  show(byId("runs"), shown.map((run) => runBlock(run, store.status.now_ms, words)), more, !shown.length && nothing,
    words.length > 0 && isPartial && h("p.aside", "Older jobs were not searched. Open a run to search all of its jobs."));
  show(byId("runs-basis"), words.length > 0 ? `${count(found.length)} of ${count(store.runs.size)} match` : "open one to study it");
  showKey(byId("runs"));
  return shown;
}
