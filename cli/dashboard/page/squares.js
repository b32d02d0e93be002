// How a job's outcome is shown and found: its square, its badges, the totals and the filter.

import { address, jobKey, jobLink } from "./address.js";
import { badge, dotted, h, show } from "./dom.js";
import { count, duration } from "./format.js";
import { groupBy } from "./history.js";

// So that an outcome does not rest on colour alone.
const SIGNS = {
  ok: "", clean: "✓", unchecked: "?", leak: "!", error: "E", rejected: "R", denied: "D", limit: "L",
  crashed: "C", invalid: "I", failed: "F", cancelled: "×", refused: "=", running: "▸", waiting: "…", lost: "▸",
};
const MEANINGS = {
  ok: "ok, no check", clean: "ok, clean", unchecked: "ok, unchecked", refused: "refused: id in use", lost: "worker silent",
};

// The worst of the checks' verdicts. A worker of version 0.1.0 records only a leak's layer.
function verdictOf({ verdicts, layers }) {
  const given = verdicts ? Object.values(verdicts) : layers?.includes("lookahead") ? ["leak"] : [];
  return ["leak", "unchecked", "clean"].find((verdict) => given.includes(verdict));
}

// One word: the status, or where that is "ok", the verdict if there is one.
export function outcomeOf(job) {
  if (job.refused) return "refused";
  if (job.isLost) return "lost";
  return (job.status === "ok" && verdictOf(job)) || job.status;
}

export const outcomeBadge = (job) => badge(outcomeOf(job), MEANINGS[outcomeOf(job)]?.replace(", no check", ""));

export const isChosen = (job) => jobKey(job) === address().job;

export function square(job) {
  const outcome = outcomeOf(job);
  const label = `${job.id}: ${MEANINGS[outcome] ?? outcome}${job.run_ms ? `, ${duration(job.run_ms)}` : ""}`;
  const attributes = {
    href: jobLink(job),
    tabindex: -1,
    "data-key": jobKey(job),
    "data-tone": outcome,
    "aria-current": isChosen(job),
    "aria-label": label,
    title: label,
  };
  return h("a.square", attributes, SIGNS[outcome] ?? "·");
}

// A square and the job's id, as one link.
export function namedSquare(job) {
  const outcome = outcomeOf(job);
  const attributes = { href: jobLink(job), tabindex: -1, "aria-current": isChosen(job), title: `${job.id}: ${MEANINGS[outcome] ?? outcome}` };
  return h("a.named", attributes,
    h("span.square", { "data-tone": outcome, "aria-hidden": "true" }, SIGNS[outcome] ?? "·"), h("span.id", job.id));
}

// Explains the squares that are in `box`, in the list that follows it.
export function showKey(box) {
  const used = new Set([...box.querySelectorAll(".square")].map((node) => node.dataset.tone));
  show(box.nextElementSibling, Object.entries(SIGNS).filter(([outcome]) => used.has(outcome)).map(([outcome, sign]) =>
    h("li", h("span.sign", { "data-tone": outcome }, sign), MEANINGS[outcome] ?? outcome)));
}

// A job that leaks is not counted as ok, and a refused message is no job.
export function tally(jobs) {
  const groups = groupBy(jobs, outcomeOf);
  const size = (outcome) => groups.get(outcome)?.length ?? 0;
  const also = (outcome) => size(outcome) > 0 && `${count(size(outcome))} ${outcome}`;
  const good = size("ok") + size("clean") + size("unchecked");
  const all = jobs.length - size("refused");
  return dotted(all > 0 && `${count(good)} of ${count(all)} ok`, ["leak", "running", "waiting", "refused"].map(also));
}

export const filterWords = () => (address().q ?? "").toLowerCase().split(/\s+/).filter(Boolean);

// Each word must be part of the run's name or the id, or the start of a status, a verdict or a layer.
export function matches(words, job) {
  if (!words.length) return true;
  const names = `${job.run ?? ""} ${job.id}`.toLowerCase();
  const outcome = outcomeOf(job);
  const terms = [outcome, outcome !== "leak" && job.status, job.isDead && "dead", ...(job.layers ?? [])].filter(Boolean);
  return words.every((word) => names.includes(word) || terms.some((term) => term.startsWith(word)));
}
