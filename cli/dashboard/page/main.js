// Keeps the page in step with the address and the queue, and handles what the user does.

import { address, closeLink, jobLink, letterKey, link, runLink } from "./address.js";
import { asProblem, hasToken, keepToken } from "./api.js";
import { showLatency, showThroughput, timeline } from "./charts.js";
import { byId, show } from "./dom.js";
import { choosePanel, notePanelProblem, panelJob, panelLetter, readJobBefore, refreshPanel, showPanel } from "./job.js";
import { placeTabStops } from "./keyboard.js";
import { fillLimits, findLetter, holdRows, lettersWanted, replay, settleReplays, showLetters, typeLimit } from "./letters.js";
import { jump } from "./listing.js";
import { follow, forgetAllBut } from "./live.js";
import { showMore } from "./paging.js";
import { showLayers, showTiles, showWorkers } from "./panels.js";
import { followedJobs, showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { Store } from "./store.js";
import { showWarnings } from "./warnings.js";

const REFRESH_MS = 1000;
const OVERDUE_MS = 4000;
// The list of runs reads the record of a run up to this size by itself. A larger one is read when it is opened.
const LARGEST_UNASKED_RUN = 2000;

const store = new Store();
const main = document.querySelector("main");
let problem = null;
let shownRuns = [];
let firstPeriod = null;
let lastRun = address().run;
let lastOpened = null;
let wake = () => {};
let isRefreshDue = false;

// The address's, or else the shortest that had the latest job in it when the page opened.
function period() {
  const periods = [...byId("period").options].map((option) => option.value);
  const ageS = (store.status.now_ms - (store.history.jobs.at(-1)?.ended_ms ?? Infinity)) / 1000;
  firstPeriod ??= periods.find((seconds) => seconds > ageS * 1.1) ?? periods.at(-1);
  return periods.includes(address().period) ? address().period : firstPeriod;
}

function showQueue() {
  const line = timeline(store.history, store.status.now_ms, period() * 1000);
  if (byId("period").value !== period()) byId("period").value = period();
  showTiles(store.status, line);
  showThroughput(byId("throughput"), line);
  showLatency(byId("latency"), line);
  showLayers(line.jobs);
  shownRuns = showRuns(store);
  showWorkers(store.status);
}

function render() {
  const { run, job, letter } = address();
  const isLocked = problem?.status === 401;
  showWarnings(store.status, problem);
  byId("login").hidden = !isLocked;
  show(byId("login-problem"), isLocked && hasToken() && "That token is wrong.");
  byId("filter").hidden = main.hidden = isLocked || !store.status;
  byId("period").hidden = main.hidden || Boolean(run);
  if (main.hidden) return;

  main.classList.toggle("stale", Boolean(problem));
  document.body.dataset.shows = run ? "run" : "queue";
  document.body.classList.toggle("has-job", Boolean(job ?? letter));
  document.title = [panelJob()?.id, run, store.status.queue, "paddock"].filter(Boolean).join(" · ");
  byId("home").href = runLink(null);
  show(byId("queue"), store.status.queue);
  if (run) showRun(store);
  else showQueue();
  showLetters(store);
  showPanel(store);
  fillLimits();
  placeTabStops();
}

// The record of the run in view and of the chosen job's, and then of listed runs with jobs that are no longer recent.
async function readRecords() {
  const { run } = address();
  const deadline = performance.now() + REFRESH_MS;
  const isBehind = (listed) => listed.isPartial && listed.recorded <= LARGEST_UNASKED_RUN;
  const chosen = store.runs.has(panelJob()?.run) ? panelJob().run : null;
  for (const name of new Set([run, chosen, ...(run ? [] : shownRuns.filter(isBehind).map((listed) => listed.name))].filter(Boolean))) {
    do await store.readRecord(name);
    while (!store.records.get(name).isWhole && performance.now() < deadline);
    isRefreshDue ||= !store.records.get(name).isWhole;
    if (performance.now() >= deadline) return;
  }
}

async function refresh() {
  const { run, q } = address();
  const longestWord = q?.split(/\s+/).sort((a, b) => b.length - a.length)[0];
  // A stalled Redis takes long to fail, and the page must not say "Live" meanwhile.
  const overdue = setTimeout(() => {
    problem ??= { status: 0, message: `nothing has come for ${OVERDUE_MS / 1000} seconds` };
    render();
  }, OVERDUE_MS);
  try {
    await store.refresh({ run, name: longestWord, letterCount: lettersWanted() }).finally(() => clearTimeout(overdue));
    problem = null;
    await refreshPanel(store, render);
    await readRecords();
    await readJobBefore(store);
    const followed = followedJobs(store.runs.get(run));
    forgetAllBut([...followed, panelJob()].filter(Boolean));
    for (const job of followed) await follow(job);
    await settleReplays();
  } catch (error) {
    problem = asProblem(error);
    notePanelProblem(problem);
  }
  render();
}

// One round of calls at a time, or two would bring the same jobs. A hidden tab costs Redis nothing.
async function keepFresh() {
  for (;;) {
    isRefreshDue = false;
    if (!document.hidden) await refresh().catch(reportError);
    if (isRefreshDue) continue;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, REFRESH_MS);
    });
  }
}

function refreshNow() {
  isRefreshDue = true;
  wake();
}

// A link may end in "token=…". That part reaches no server, and is taken out of the address bar.
function takeTokenFromLink() {
  const [, rest, token] = location.hash.match(/^(.*?)[#&]token=(.*)$/) ?? [];
  if (token === undefined) return;
  keepToken(new URLSearchParams(`token=${token.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("token"));
  history.replaceState(null, "", location.pathname + rest);
}

// Opening a job moves the focus into its panel, and closing it moves the focus back to its link.
function followAddress() {
  takeTokenFromLink();
  const { run, job, letter, q } = address();
  const isOtherJob = choosePanel();
  const isOtherRun = run !== lastRun;
  const wasInPanel = byId("job").contains(document.activeElement);
  lastRun = run;
  if (isOtherRun) holdRows(false);
  byId("filter").value = q ?? "";
  render();
  if (job ?? letter) lastOpened = byId("lists").querySelector(":is(.square, .named, .letter a)[aria-current]") ?? lastOpened;
  if (isOtherRun && !(job ?? letter)) {
    scrollTo(0, 0);
    (byId("run-name")?.checkVisibility() ? byId("run-name") : byId("home")).focus();
  } else if (isOtherJob && !(job ?? letter)) {
    lastOpened?.focus();
  } else if (isOtherJob && !(wasInPanel && byId("job").contains(document.activeElement))) {
    byId("job").focus({ preventScroll: true });
    byId("job-head").scrollIntoView({ block: "nearest" });
  }
  refreshNow();
}

const ACTIONS = {
  more: (button) => showMore(button.dataset),
  "more-letters": (button) => {
    showMore(button.dataset);
    holdRows(false);
    refreshNow();
  },
  jump,
};

main.addEventListener("click", ({ target }) => {
  const href = target.closest("[data-href]")?.dataset.href;
  const button = target.closest("[data-action]");
  if (href) location.hash = href;
  if (!button) return;
  ACTIONS[button.dataset.action](button);
  render();
});
main.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { key } = event.target.dataset;
  const isInPanel = (letter) => letter && letterKey(letter) === key;
  const letter = isInPanel(panelLetter()) ? panelLetter() : findLetter(key);
  const isQueued = await replay(letter, render);
  if (isQueued && isInPanel(panelLetter())) location.hash = jobLink(letter);
  refreshNow();
});
main.addEventListener("input", ({ target }) => {
  if (target.name !== "limit") return;
  typeLimit(target);
  fillLimits();
});
main.addEventListener("change", ({ target }) => {
  if (target.matches("select")) location.hash = link({ [target.name]: target.value });
});
byId("dead").addEventListener("pointerenter", () => holdRows(true));
byId("dead").addEventListener("pointerleave", () => holdRows(false));
byId("period").addEventListener("change", ({ target }) => (location.hash = link({ period: target.value })));
byId("filter").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", link({ q: target.value }));
  holdRows(false);
  render();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  byId("token").value = "";
  show(byId("login-problem"));
  refreshNow();
});
document.addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape" && !target.matches("input, select") && (address().job ?? address().letter)) location.hash = closeLink();
});
document.addEventListener("visibilitychange", refreshNow);
window.addEventListener("hashchange", followAddress);
window.addEventListener("resize", render);

// The header grows with its warnings, and what sticks or scrolls below it must leave room.
new ResizeObserver(([{ target }]) => document.documentElement.style.setProperty("--header", `${target.offsetHeight}px`))
  .observe(document.querySelector("header"));

followAddress();
keepFresh();
