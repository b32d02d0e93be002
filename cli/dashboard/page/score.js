// The chart of one number from the jobs' values, over a run.

import { address, jobLink } from "./address.js";
import { empty, h, show } from "./dom.js";
import { membersOf, number } from "./format.js";
import { isChosen, matches, outcomeOf } from "./squares.js";

const HEIGHT = 220;
const MARGIN = { left: 52, right: 14, top: 12, bottom: 22 };
const MOST_LABELS = 20;
const LIKELY_SCORES = [/^score$/i, /sharpe/i, /^value$/, /score|return/i];

export const numberNames = (jobs) => [...new Set(jobs.flatMap((job) => membersOf(job.numbers).map(([name]) => name)))];

export const numberOf = (job, name) => (Number.isFinite(job.numbers?.[name]) ? job.numbers[name] : undefined);

// A job that leaks has a score, but can never be the best.
export function chooseScore(jobs) {
  const names = numberNames(jobs);
  const likely = LIKELY_SCORES.map((pattern) => names.find((name) => pattern.test(name))).find(Boolean);
  const name = names.includes(address().score) ? address().score : (likely ?? names[0]);
  const isLowestBest = address().best === "lowest";
  const of = (job) => numberOf(job, name);
  const leaders = [];
  for (const job of jobs.filter((scored) => of(scored) !== undefined && outcomeOf(scored) !== "leak")) {
    if (!leaders.length || (of(job) - of(leaders.at(-1))) * (isLowestBest ? -1 : 1) > 0) leaders.push(job);
  }
  return { names, name, isLowestBest, of, leaders, best: leaders.at(-1) };
}

// Round numbers that enclose the values.
function ticksOf(values) {
  const least = values.reduce((a, b) => Math.min(a, b));
  const most = values.reduce((a, b) => Math.max(a, b));
  const size = Math.max(Math.abs(least), Math.abs(most));
  const rough = Math.max(most / 4 - least / 4, size / 1000) || 0.25;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const first = Math.floor(least / step);
  return Array.from({ length: Math.max(Math.ceil(most / step) - first, 1) + 1 }, (_, index) => (first + index) * step);
}

// Each iteration gets an equal band, and its jobs are spread over the band in order.
function placesOf(jobs) {
  const sizes = new Map();
  for (const { iteration } of jobs) sizes.set(iteration, (sizes.get(iteration) ?? 0) + 1);
  const places = new Map();
  const gap = sizes.size > 1 ? 0.1 : 0.01;
  let at = 0;
  [...sizes.values()].forEach((size, band) => {
    for (let index = 0; index < size; index++) {
      places.set(jobs[at++], (band + gap + ((1 - 2 * gap) * (index + 0.5)) / size) / sizes.size);
    }
  });
  return { places, iterations: [...sizes.keys()] };
}

export function showScore(box, run, score, words) {
  const scored = run.jobs.filter((job) => score.of(job) !== undefined);
  if (!scored.length) return show(box, empty("No job of this run has given a number. Return one, or a dict of them, to chart it."));
  const width = box.clientWidth;
  if (!width) return; // It is hidden.
  const floor = HEIGHT - MARGIN.bottom;
  const ticks = ticksOf(scored.map(score.of));
  const { places, iterations } = placesOf(run.jobs);
  const x = (share) => Math.round(MARGIN.left + share * (width - MARGIN.left - MARGIN.right));
  const y = (value) => Math.round(floor - ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (floor - MARGIN.top));
  const radius = scored.length > 150 ? 3 : 5;

  // Of dots that would cover each other, only the last is drawn, so the ones that matter are put last.
  const dots = new Map();
  for (const job of [...scored, ...score.leaders, ...scored.filter(isChosen)]) {
    const [cx, cy] = [x(places.get(job)), y(score.of(job))];
    const isFaded = !matches(words, job);
    dots.set([Math.round(cx / radius), Math.round(cy / radius), outcomeOf(job), isFaded].join(), { job, cx, cy, isFaded });
  }
  const dot = ({ job, cx, cy, isFaded }) => {
    const attributes = { "data-tone": outcomeOf(job), "data-href": jobLink(job), "aria-current": isChosen(job), opacity: isFaded && 0.15 };
    const title = h("title", `${job.id} (#${job.iteration}): ${number(score.of(job))}${outcomeOf(job) === "leak" ? ", a leak" : ""}`);
    return outcomeOf(job) === "leak"
      ? h("path.dot", { ...attributes, d: `M${cx} ${cy - radius - 2}l${radius + 1} ${2 * radius + 2}h${-2 * radius - 2}z` }, title)
      : h("circle.dot", { ...attributes, cx, cy, r: radius }, title);
  };
  const stairs = score.leaders.map((job, index) => `${index ? "H" : "M"}${x(places.get(job))}${index ? "V" : " "}${y(score.of(job))}`);
  const every = Math.ceil(iterations.length / Math.min(MOST_LABELS, Math.max(width / 50, 2)));
  const hasLeak = scored.some((job) => outcomeOf(job) === "leak");
  const best = score.best && `${number(score.of(score.best))} by ${score.best.id}`;
  show(box,
    h("svg", { width, height: HEIGHT, role: "img", "aria-label": `${score.name} of each job, by iteration. The best is ${best ?? "none"}.` },
      h("g", ticks.map((tick) => [
        h("line", { x1: x(0), x2: x(1), y1: y(tick), y2: y(tick) }),
        h("text.end", { x: x(0) - 6, y: y(tick) + 4 }, number(tick)),
      ])),
      h("g", iterations.map((iteration, band) =>
        band % every === 0 && h("text.middle", { x: x((band + 0.5) / iterations.length), y: HEIGHT - 4 }, `#${iteration}`))),
      h("path.stairs", { d: stairs.length > 0 && `${stairs.join("")}H${x(1)}` }),
      h("g", [...dots.values()].map(dot))),
    h("ul.legend",
      best && h("li.line", { "data-tone": "median" }, `best so far: ${best}`),
      hasLeak && h("li.triangle", { "data-tone": "leak" }, "a leak, which never counts as the best")));
}
