// Throughput and latency over time.

import { empty, h, show } from "./dom.js";
import { STATUSES, duration, figure, plural } from "./format.js";
import { groupBy, latency, quantile } from "./history.js";

const STEPS = 60;
const HEIGHT = 150;
const MARGIN = { left: 52, right: 4, top: 8, bottom: 20 };
const QUANTILES = [["median", 0.5], ["95th percentile", 0.95]];

// Steps end on round times, so that a bar keeps its height as it moves left.
export function timeline(history, nowMs, periodMs) {
  const stepMs = periodMs / STEPS;
  const startMs = (Math.floor(nowMs / stepMs) + 1 - STEPS) * stepMs;
  const jobs = history.since(startMs);
  const groups = groupBy(jobs, (job) => Math.floor((job.ended_ms - startMs) / stepMs));
  const steps = Array.from({ length: STEPS }, (_, step) => groups.get(step) ?? []);
  return { jobs, steps, stepMs, startMs, periodMs, unknown: Math.max((history.completeFrom - startMs) / stepMs, 0) };
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find((factor) => factor * power >= value) * power;
}

// `height` maps a value to a share of the plot's height, and `draw` gets the two functions to pixels.
function plot(box, line, { name, ticks, label, height, legend, draw, describe }) {
  const width = box.clientWidth;
  if (!width) return; // It is hidden.
  const floor = HEIGHT - MARGIN.bottom;
  const x = (step) => MARGIN.left + (step / STEPS) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => floor - height(value) * (floor - MARGIN.top);
  const band = (from, to) => ({ x: x(from), width: Math.max(x(to) - x(from), 0), y: MARGIN.top, height: floor - MARGIN.top });
  const clock = (step) => new Date(line.startMs + step * line.stepMs).toLocaleTimeString("en-GB");
  const grid = ticks.map((tick) => [
    h("line", { x1: x(0), x2: x(STEPS), y1: y(tick), y2: y(tick) }),
    h("text.end", { x: x(0) - 6, y: y(tick) + 4 }, label(tick)),
  ]);
  const unknown = line.unknown > 0 && [
    h("rect.unknown", band(0, line.unknown)),
    line.unknown > STEPS / 4 && h("text", { x: x(1), y: MARGIN.top + 16 }, "no longer recorded"),
  ];
  const hovers = line.steps.map((jobs, step) =>
    h("rect.hover", band(step, step + 1), h("title", `${clock(step)}: ${jobs.length ? describe(jobs) : "no jobs"}`)));
  show(
    box,
    h("svg", { width, height: HEIGHT, role: "img", "aria-label": name },
      h("g", grid, unknown),
      h("text", { x: x(0), y: HEIGHT - 4 }, `${duration(line.periodMs)} ago`),
      h("text.end", { x: x(STEPS), y: HEIGHT - 4 }, "now"),
      h("g", draw(x, y)),
      h("g", hovers)),
    h("ul.legend", legend.map((tone) => h("li", { "data-tone": tone }, tone))),
  );
}

function byStatus(jobs) {
  const groups = groupBy(jobs, (job) => job.status);
  return [...groups].sort(([a], [b]) => STATUSES.indexOf(a) - STATUSES.indexOf(b));
}

export function showThroughput(box, line) {
  if (!line.jobs.length) return show(box, empty("No job has ended in this period."));
  const rate = (jobs) => (jobs.length * 1000) / line.stepMs;
  const top = roundUp(Math.max(...line.steps.map(rate)) || 1);
  const stack = (jobs, step, x, y) => {
    let below = 0;
    return byStatus(jobs).map(([status, group]) => {
      const [from, to] = [y(below), y((below += rate(group)))];
      return h("rect.bar", { "data-tone": status, x: x(step), width: (x(1) - x(0)) * 0.82, y: to, height: from - to });
    });
  };
  plot(box, line, {
    name: "Jobs a second, by status",
    ticks: [0, top / 2, top],
    label: figure,
    height: (value) => value / top,
    legend: byStatus(line.jobs).map(([status]) => status),
    draw: (x, y) => line.steps.map((jobs, step) => stack(jobs, step, x, y)),
    describe: (jobs) => byStatus(jobs).map(([status, group]) => `${group.length} ${status}`).join(", "),
  });
}

// On a log scale, since jobs of milliseconds and of minutes share a queue.
export function showLatency(box, line) {
  if (!line.jobs.length) return show(box, empty("No job has ended in this period."));
  const at = (jobs, share) => quantile(jobs.map(latency), share);
  const series = QUANTILES.map(([tone, share]) => [tone, line.steps.map((jobs) => at(jobs, share))]);
  const powers = series.flatMap(([, values]) => values.filter(Number.isFinite)).map((ms) => Math.log10(Math.max(ms, 1)));
  const low = Math.floor(Math.min(...powers, 9));
  const span = Math.max(Math.ceil(Math.max(...powers, 0)) - low, 1);
  // Each step is flat, so that one with no neighbour shows too.
  const trace = (values, x, y) =>
    values.map((ms, step) =>
      ms === undefined ? "" : `${values[step - 1] === undefined ? "M" : "L"}${x(step + 0.2)} ${y(ms)}H${x(step + 0.8)}`).join("");
  plot(box, line, {
    name: "Latency from admission to reply",
    ticks: Array.from({ length: span + 1 }, (_, power) => 10 ** (low + power)),
    label: duration,
    height: (ms) => (Math.log10(Math.max(ms, 1)) - low) / span,
    legend: QUANTILES.map(([tone]) => tone),
    draw: (x, y) => series.toReversed().map(([tone, values]) => h("path", { "data-tone": tone, d: trace(values, x, y) })),
    describe: (jobs) =>
      [plural(jobs.length, "job"), ...QUANTILES.map(([name, share]) => `${name} ${duration(at(jobs, share))}`)].join(", "),
  });
}
