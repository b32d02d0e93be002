// Jobs as a table that can be sorted, with a column for each param that varies and each number in the values.

import { address, jobKey, link } from "./address.js";
import { h } from "./dom.js";
import { byName, count, duration, literal, membersOf, number } from "./format.js";
import { groupBy } from "./history.js";
import { paged } from "./paging.js";
import { numberNames, numberOf } from "./score.js";
import { matches, namedSquare, outcomeBadge, outcomeOf } from "./squares.js";

const FIRST_ROWS = 100;
const MOST_COLUMNS = 30;

const paramOf = (job, name) => (job.params && Object.hasOwn(job.params, name) ? job.params[name] : undefined);

export function varyingParams(jobs) {
  const known = jobs.filter((job) => job.params !== undefined);
  const names = new Set(known.flatMap((job) => membersOf(job.params).map(([name]) => name)));
  const varies = (name) => {
    const first = JSON.stringify(paramOf(known[0], name));
    return known.some((job) => JSON.stringify(paramOf(job, name)) !== first);
  };
  return [...names].filter(varies).slice(0, MOST_COLUMNS);
}

// A sweep is an iteration's jobs that have the same code and different params.
export function sweepsOf(jobs) {
  return [...groupBy(jobs.filter((job) => job.code), (job) => `${job.iteration}-${job.code}`)]
    .filter(([, points]) => varyingParams(points).length > 0)
    .map(([key, points]) => ({
      key,
      jobs: points,
      label: `#${points[0].iteration}: ${count(points.length)} points over ${varyingParams(points).slice(0, 3).join(", ")}`,
    }));
}

function columnsOf(jobs) {
  const isOneIteration = jobs.every((job) => job.iteration === jobs[0].iteration);
  return [
    { key: "id", heading: "Job", of: (job) => job.id, cell: (id, job) => namedSquare(job) },
    !isOneIteration && { key: "iteration", heading: "#", of: (job) => job.iteration, cell: String, isFigure: true },
    ...varyingParams(jobs).map((name) =>
      ({ key: `params.${name}`, heading: name, of: (job) => paramOf(job, name), cell: literal, isFigure: true, isParam: true })),
    ...numberNames(jobs).slice(0, MOST_COLUMNS).map((name) =>
      ({ key: `value.${name}`, heading: name, of: (job) => numberOf(job, name), cell: number, isFigure: true })),
    { key: "outcome", heading: "Outcome", of: outcomeOf, cell: (outcome, job) => outcomeBadge(job) },
    { key: "ran", heading: "Ran", of: (job) => job.run_ms ?? undefined, cell: duration, isFigure: true },
  ].filter(Boolean);
}

// Jobs that lack the column come last either way.
function sorted(jobs, column, isFalling) {
  const compare = (a, b) => {
    if (typeof a !== typeof b) return byName(typeof a, typeof b);
    return typeof a === "number" ? a - b : byName(literal(a), literal(b));
  };
  const has = (job) => column.of(job) !== undefined;
  const inOrder = jobs.filter(has).sort((a, b) => compare(column.of(a), column.of(b)) * (isFalling ? -1 : 1));
  return [...inOrder, ...jobs.filter((job) => !has(job))];
}

export function sweepTable(run, jobs, words, score) {
  const columns = columnsOf(jobs);
  const order = address().sort ?? `${score.isLowestBest ? "" : "-"}value.${score.name}`;
  const isFalling = order.startsWith("-");
  const by = columns.find(({ key }) => key === order.slice(isFalling ? 1 : 0));
  const found = jobs.filter((job) => matches(words, job));
  const [shown, more] = paged(`${run.name}/table`, by ? sorted(found, by, isFalling) : found, FIRST_ROWS, "jobs");

  const heading = (column) => {
    const fallsNext = column === by ? !isFalling : column.key.startsWith("value.");
    const attributes = { "data-key": column.key, scope: "col", "aria-sort": column === by && (isFalling ? "descending" : "ascending") };
    return h(`th${column.isFigure ? ".figure" : ""}${column.isParam ? ".param" : ""}`, attributes,
      h("a", { href: link({ sort: `${fallsNext ? "-" : ""}${column.key}` }), tabindex: -1 }, column.heading));
  };
  const cell = (job, column) => {
    const value = column.of(job);
    return h(column.isFigure ? "td.figure" : "td", value === undefined ? "–" : column.cell(value, job));
  };
  return [
    h("table.sweep",
      h("thead", h("tr", columns.map(heading))),
      h("tbody", shown.map((job) =>
        h("tr", { "data-key": jobKey(job) }, columns.map((column) => cell(job, column)))))),
    more,
  ];
}
