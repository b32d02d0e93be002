// The dead letters, and replaying them.

import { address, jobLink, letterKey, letterLink } from "./address.js";
import { asProblem, ask } from "./api.js";
import { badge, byId, dotted, empty, h, show } from "./dom.js";
import { ago, count } from "./format.js";
import { lengthOf } from "./paging.js";
import { filterWords, matches, outcomeBadge } from "./squares.js";

const FIRST_LETTERS = 20;
const MOST_LETTERS = 1000;

// By a letter's key. A letter has a form in its row and another in its panel, and they share both.
const typedLimits = new Map();
const replays = new Map();

// The rows on the page. None is added or taken away while the pointer is over them.
let rows = [];
let isPointedAt = false;

export const lettersWanted = () =>
  (filterWords().length ? MOST_LETTERS : Math.min(lengthOf("letters", FIRST_LETTERS), MOST_LETTERS));

export function holdRows(isHeld) {
  isPointedAt = isHeld;
  const above = byId("above-letters");
  above.style.height = isHeld ? `${above.getBoundingClientRect().height}px` : "";
  above.classList.toggle("held", isHeld);
}

export function typeLimit(input) {
  typedLimits.set(input.form.dataset.key, input.value);
}

// Call this after drawing. What an <input> holds is no attribute, so `show` does not set it.
export function fillLimits() {
  for (const form of document.querySelectorAll("form.replay")) {
    const typed = typedLimits.get(form.dataset.key) ?? "";
    if (form.elements.limit && form.elements.limit.value !== typed) form.elements.limit.value = typed;
  }
}

// Gives whether the job is known to be queued again. `changed` is called at each change of state.
export async function replay(letter, changed) {
  const key = letterKey(letter);
  if (["sent", "queued"].includes(replays.get(key)?.state)) return false;
  const note = (state, problem) => replays.set(key, { letter, state, problem });
  note("sent");
  changed();
  try {
    await ask("replay", { entry: letter.entry, died_ms: letter.died_ms, limit: typedLimits.get(key) }, "POST");
    note("queued");
  } catch (error) {
    const problem = asProblem(error);
    note(problem.isRefusal ? "refused" : "unknown", problem.message);
  }
  changed();
  return replays.get(key).state === "queued";
}

// Finds out what came of the replays that got no answer.
export async function settleReplays() {
  for (const tried of [...replays.values()].filter(({ state }) => state === "unknown")) {
    const { entry, died_ms: diedMs } = tried.letter;
    const problem = await ask("job", { entry, died_ms: diedMs }).then(() => null, asProblem);
    if (!problem) tried.state = "still-dead";
    else if (problem.status === 404) tried.state = "gone";
  }
}

export const findLetter = (key) => rows.find((letter) => letterKey(letter) === key);

const isOver = (letter) => ["queued", "gone"].includes(replays.get(letterKey(letter))?.state);

function replayNews(letter, store) {
  const { state, problem } = replays.get(letterKey(letter)) ?? {};
  const job = store.runs.get(letter.run)?.find(letter.id);
  const isNewer = job && !(job.ended_ms <= letter.died_ms);
  const follow = [" ", h("a", { href: jobLink(letter) }, "Open the job"), " ", isNewer && outcomeBadge(job)];
  return {
    sent: "Replaying…",
    queued: ["Queued again.", follow],
    refused: h("span.bad", `It was not replayed: ${problem}.`),
    unknown: h("span.bad", `It is not yet known whether it was replayed: ${problem}. This line will say when Redis answers.`),
    "still-dead": "Redis answers again, and this is still a dead letter.",
    gone: ["Redis answers again, and this is no longer a dead letter.", follow],
  }[state];
}

export function replayForm(letter, store) {
  if (!letter.replayable) return h("p.aside.replay", "It cannot be replayed.");
  const news = replayNews(letter, store);
  return h("form.replay", { "data-key": letterKey(letter) },
    !isOver(letter) && [
      h("input", { name: "limit", placeholder: "New limits, as wall_s=60", "aria-label": `New limits for ${letter.id}`, autocomplete: "off", autocapitalize: "off" }),
      h("button", { "aria-label": `Replay ${letter.id}` }, "Replay"),
    ],
    h("p.news", { role: "status", "data-key": "news" }, news));
}

function row(letter, store) {
  const key = letterKey(letter);
  const place = letter.run === null ? "no run" : `${letter.run} #${letter.iteration}`;
  return h("li.letter", { "data-key": key },
    h("div.title",
      h("a.name", { href: letterLink(letter), "aria-current": key === address().letter }, letter.id),
      badge(letter.status),
      h("small.name", dotted(place, ago(store.status.now_ms - letter.died_ms)))),
    h("p.reason", { title: letter.reason }, letter.reason),
    replayForm(letter, store));
}

export function showLetters(store) {
  const { run } = address();
  const words = filterWords();
  // One that was replayed from this page keeps its row, which says what came of it.
  const tried = [...replays.values()].map(({ letter }) => letter).filter((letter) => !run || letter.run === run);
  const all = [...new Map([...tried, ...store.letters].map((letter) => [letterKey(letter), letter])).values()];
  const found = all.filter((letter) => matches(words, { ...letter, isDead: true })).sort((a, b) => b.died_ms - a.died_ms || b.entry - a.entry);
  const length = lengthOf("letters", FIRST_LETTERS);
  const shownKeys = new Set(rows.map(letterKey));
  if (!isPointedAt || !rows.length) rows = found.slice(0, length);
  const heldBack = found.slice(0, length).filter((letter) => isPointedAt && shownKeys.size && !shownKeys.has(letterKey(letter))).length;

  const total = store.status.dead_letters;
  const hasUnread = store.letters.length === lettersWanted() && total > store.letters.length;
  const hasMore = length < MOST_LETTERS && (found.length > length || (hasUnread && !words.length));
  const nothing = words.length && all.length
    ? "None matches."
    : "None. Jobs that hit a limit, crash, are invalid or lose their workers wait here for a replay.";
  byId("dead-card").hidden = Boolean(run) && !all.length;
  show(byId("dead-basis"), dotted(
    heldBack > 0 && `${count(heldBack)} more when the pointer leaves`,
    words.length > 0 && all.length > 0 && `${count(found.length)} matching`,
    hasUnread && `the newest ${count(store.letters.length)}${run ? "" : ` of ${count(total)}`}`));
  show(byId("dead"),
    rows.length ? h("ul", rows.map((letter) => row(letter, store))) : empty(nothing),
    hasMore && h("button.link", { "data-action": "more-letters", "data-list": "letters", "data-length": length * 4 }, "Show more"));
}
