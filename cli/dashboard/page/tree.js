// A run's jobs as a tree, in which each stands below the checkpoint that it continues.

import { groupBy } from "./history.js";

// Deeper branches are drawn at this depth.
const MOST_RAILS = 10;

const parentOf = (run, job) => (job.after && job.after !== job.id ? run.find(job.after) : undefined);

const childrenOf = (run) => groupBy(run.jobs, (job) => parentOf(run, job));

export const hasBranches = (run) => [...childrenOf(run)].some(([parent, jobs]) => parent && jobs.length > 1);

// The job to compare with: the last one that went on from the same checkpoint, or else that checkpoint.
export function jobBefore(run, job) {
  const earlier = run.jobs.slice(0, run.jobs.indexOf(job)).filter((other) => !other.refused);
  const parent = parentOf(run, job);
  return parent ? (earlier.findLast((other) => other.after === job.after) ?? parent) : earlier.at(-1);
}

// Gives {job, rails} for the wanted jobs and their ancestors. `rails` are the lines to the left of the job's row.
// Only a branch is indented, and an only child stands straight below its parent, since a chain may be
// thousands long. For the same reason nothing here recurses.
export function treeRows(run, isWanted) {
  const kept = new Set();
  for (let job of run.jobs.filter(isWanted)) {
    for (; job && !kept.has(job); job = parentOf(run, job)) kept.add(job);
  }
  const children = childrenOf(run);
  const keptChildren = (job) => (children.get(job) ?? []).filter((child) => kept.has(child));
  const rows = [];
  const seen = new Set();
  const walk = (root) => {
    const stack = [{ job: root, rails: [], below: [] }];
    while (stack.length) {
      const { job, rails, below } = stack.pop();
      if (seen.has(job)) continue;
      seen.add(job);
      const next = keptChildren(job);
      rows.push({ job, rails: [...rails.slice(-MOST_RAILS), next.length ? "stem" : "leaf"] });
      for (const child of next.toReversed()) {
        const isLast = child === next.at(-1);
        stack.push(next.length === 1
          ? { job: child, rails: below, below }
          : { job: child, rails: [...below, isLast ? "last" : "fork"], below: [...below, isLast ? "gap" : "pass"] });
      }
    }
  };
  keptChildren(undefined).forEach(walk);
  // Refused jobs can name each other in a circle, which has no root.
  kept.forEach(walk);
  return rows;
}
