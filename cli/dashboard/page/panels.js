// The figures, the layers and the workers.

import { badge, byId, empty, h, meter, show, table } from "./dom.js";
import { ago, bytes, count, duration, figure, plural } from "./format.js";
import { groupBy, latency, quantile, total } from "./history.js";
import { lostJobs, isSilent } from "./warnings.js";

const LAYERS = [
  ["scan", "Rejected before any of it ran"],
  ["runtime", "Denied by the guarded builtins and imports"],
  ["resource", "Hit a memory, CPU, time or output limit"],
  ["kernel", "Denied by Landlock or seccomp"],
  ["lookahead", "Ran to the end, but a check found a leak"],
];

function tile(id, name, value, note, isBad) {
  return h("div.card", { id }, h("dt", name), h(isBad ? "dd.big.bad" : "dd.big", value), h("dd", note));
}

export function showTiles(status, line) {
  const depth = status.waiting + status.unread;
  const knownMs = Math.max(status.now_ms - line.startMs - line.unknown * line.stepMs, 1000);
  const times = line.jobs.map(latency);
  const ended = total(status.ended);
  const stranded = depth > 0 && !status.workers.length;
  const waitNote = status.waiting ? `the oldest for ${duration(status.oldest_wait_ms)}` : depth ? "not yet read" : "none";
  const lost = lostJobs(status);
  const runNote = lost
    ? `${count(lost)} with no sign of life`
    : `${plural(status.slots, "slot")} on ${plural(status.workers.length, "worker")}`;
  show(
    byId("tiles"),
    tile("rate", "Jobs a second", figure((line.jobs.length * 1000) / knownMs), `${count(line.jobs.length)} in this period`),
    tile("median", "Median latency", times.length ? duration(quantile(times, 0.5)) : "–",
      times.length ? `95% within ${duration(quantile(times, 0.95))}` : "no jobs"),
    tile("running", "Running", count(status.running - lost), runNote, lost > 0),
    tile("waiting", "Waiting", count(depth), stranded ? "and no worker is alive" : waitNote, stranded),
    tile("ended", "Ended in all", count(ended), ended ? `${Math.floor((100 * (status.ended.ok ?? 0)) / ended)}% ok` : "none yet"),
    tile("letters", "Dead letters", count(status.dead_letters),
      status.dead_dropped ? `${count(status.dead_dropped)} more were dropped` : "listed below", status.dead_letters > 0),
  );
}

// A denial that the code caught is an event too, but stopped nothing.
function stoppedBy({ status, layers }) {
  if (status === "rejected") return "scan";
  if (status === "limit") return "resource";
  if (status === "denied") return layers.findLast((layer) => layer === "runtime" || layer === "kernel");
  return layers.find((layer) => layer === "lookahead");
}

export function showLayers(jobs) {
  show(byId("layers-basis"), jobs.length > 0 && `of ${plural(jobs.length, "job")}`);
  if (!jobs.length) return show(byId("layers"), empty("No job has ended in this period."));
  const groups = groupBy(jobs, stoppedBy);
  const stopped = (layer) => groups.get(layer)?.length ?? 0;
  const most = Math.max(...LAYERS.map(([layer]) => stopped(layer)), 1);
  show(byId("layers"), LAYERS.map(([layer, meaning]) =>
    h("div.layer", { "data-key": layer, title: meaning },
      h("span", layer),
      meter(stopped(layer) / most, layer),
      h("b", `${((100 * stopped(layer)) / jobs.length).toFixed(1)}%`),
      h("small", count(stopped(layer))))));
}

export function showWorkers(status) {
  const row = (worker) =>
    h("tr", { "data-key": worker.name },
      h("td.name", worker.name),
      h("td", badge(isSilent(worker, status) ? "silent" : worker.state)),
      h("td.slots", meter(worker.busy / worker.slots, "median"), `${worker.busy} of ${worker.slots}`),
      h("td", Object.keys(worker.offer).join(", ")),
      h("td.tight", ago(status.now_ms - worker.seen_ms)));
  show(
    byId("workers"),
    status.workers.length
      ? table(["Name", "State", "Busy slots", "Policies", "Heard"], status.workers.map(row))
      : empty("No worker is alive. Start one with ", h("code", "paddock worker"), "."),
  );
  const { used, max } = status.memory ?? {};
  show(byId("memory"), used && `Redis uses ${bytes(used)}${max ? ` of ${bytes(max)}` : ""}`);
}
