// Asks the server how the queue stands, once a second, and handles the user's clicks.

import { ask, hasToken, keepToken } from "./api.js";
import { showLatency, showThroughput, timeline } from "./charts.js";
import { byId, show } from "./dom.js";
import { History } from "./history.js";
import { closeJob, openJob } from "./job.js";
import { showLayers, showLetters, showTiles, showWorkers } from "./panels.js";
import { showMore, showRuns } from "./runs.js";

const REFRESH_MS = 1000;
const TOAST_MS = 6000;
const MOST_LETTERS = 1000;

const past = new History();
const main = document.querySelector("main");
let overview = null;
let chosen = null;
let letterCount = 20;
let toastTimer = null;

function render() {
  if (!overview) return;
  const { status, letters } = overview;
  const line = timeline(past, status.now_ms, byId("period").value * 1000);
  document.title = `${status.queue} · paddock`;
  show(byId("queue"), status.queue);
  showTiles(status, line);
  showThroughput(byId("throughput"), line);
  showLatency(byId("latency"), line);
  showLayers(line.jobs);
  showRuns(byId("runs"), status, past, byId("filter").value, chosen?.mark);
  showWorkers(status);
  showLetters(status, letters, letterCount < MOST_LETTERS);
}

// On opening, the shortest period that has the latest job in it.
function choosePeriod({ status, recent }) {
  const ageS = recent.length ? (status.now_ms - recent.at(-1).ended_ms) / 1000 : 0;
  const options = [...byId("period").options];
  (options.find((option) => option.value > ageS * 1.1) ?? options.at(-1)).selected = true;
}

function showHealth(problem) {
  const locked = problem?.status === 401;
  const isDown = Boolean(problem) && !locked;
  const what = problem?.status === 503 ? "Redis is unavailable" : "No answer";
  byId("login").hidden = !locked;
  byId("banner").hidden = !isDown;
  byId("period").hidden = main.hidden = locked || !overview;
  main.classList.toggle("stale", isDown);
  byId("health").dataset.tone = problem ? "error" : "ok";
  show(byId("health"), locked ? "Locked" : problem ? what : "Live");
  show(byId("login-problem"), locked && hasToken() && "That token is wrong.");
  show(byId("banner"), isDown && `${what}: ${problem.message}. Trying again${overview ? "; below is what was last seen" : ""}.`);
}

async function refresh() {
  try {
    const fresh = await ask("overview", { after: past.mark, letters: letterCount });
    if (!overview) choosePeriod(fresh);
    overview = fresh;
    past.add(fresh);
  } catch (problem) {
    return showHealth(problem);
  }
  showHealth(null);
  render();
}

// One call at a time, or two would bring the same jobs. A hidden tab costs Redis nothing.
async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MS);
  }
}

function toast(tone, text) {
  const box = byId("toast");
  box.dataset.tone = tone;
  box.hidden = false;
  show(box, text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), TOAST_MS);
}

async function replay(entry, limit) {
  try {
    const job = await ask("replay", { entry, limit }, "POST");
    toast("ok", `${job.id} of ${job.run} is queued again.`);
    if (String(chosen?.entry) === entry) closeJob();
  } catch (problem) {
    toast("error", `It was not replayed: ${problem.message}.`);
  }
}

function choose(summary) {
  chosen = summary;
  openJob(summary);
}

const ACTIONS = {
  job: ({ key }) => choose(past.jobs.findLast((job) => job.mark === key)),
  letter: ({ entry }) => choose(overview.letters.find((letter) => String(letter.entry) === entry)),
  replay: ({ entry }) => replay(entry, ""),
  "replay-changed": ({ entry }) => replay(entry, byId("limit").value.trim()),
  more: ({ key, length }) => showMore(key, length),
  "more-letters": () => (letterCount = Math.min(letterCount * 4, MOST_LETTERS)),
};

// A link may carry the token after "#token=". That part reaches no server, and is taken out of the address bar.
function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  const token = location.hash.slice("#token=".length);
  keepToken(new URLSearchParams(`token=${token.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("token"));
  history.replaceState(null, "", location.pathname);
}

main.addEventListener("click", (event) => {
  const button = event.target.closest("[data-action]");
  // The second click of a double click would land on whichever dead letter has moved up.
  if (!button || (event.detail > 1 && button.dataset.entry)) return;
  ACTIONS[button.dataset.action](button.dataset);
  render();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  byId("token").value = "";
  show(byId("login-problem"));
});
byId("period").addEventListener("change", render);
byId("filter").addEventListener("input", render);
window.addEventListener("resize", render);
window.addEventListener("hashchange", takeTokenFromLink);

takeTokenFromLink();
closeJob();
keepFresh();
