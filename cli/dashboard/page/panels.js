// The figures, the layers, the workers and the dead letters.

import { badge, byId, empty, h, meter, show, table } from "./dom.js";
import { ago, count, duration, figure, plural } from "./format.js";
import { groupBy, latency, quantile, total } from "./history.js";

const LAYERS = [
  ["scan", "Rejected before any of it ran"],
  ["runtime", "Denied by the guarded builtins and imports"],
  ["resource", "Hit a memory, CPU, time or output limit"],
  ["kernel", "Denied by Landlock or seccomp"],
  ["lookahead", "Ran to the end, but its value used later rows"],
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
  show(
    byId("tiles"),
    tile("rate", "Jobs a second", figure((line.jobs.length * 1000) / knownMs), `${count(line.jobs.length)} in this period`),
    tile("median", "Median latency", times.length ? duration(quantile(times, 0.5)) : "–",
      times.length ? `95% within ${duration(quantile(times, 0.95))}` : "no jobs"),
    tile("running", "Running", count(status.running), `${plural(status.slots, "slot")} on ${plural(status.workers.length, "worker")}`),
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
      h("td", badge(worker.state)),
      h("td.slots", meter(worker.busy / worker.slots, "median"), `${worker.busy} of ${worker.slots}`),
      h("td", Object.keys(worker.offer).join(", ")),
      h("td.tight", ago(status.now_ms - worker.seen_ms)));
  show(
    byId("workers"),
    status.workers.length
      ? table(["Name", "State", "Busy slots", "Policies", "Heard"], status.workers.map(row))
      : empty("No worker is alive. Start one with ", h("code", "paddock worker"), "."),
    !status.workers_agree && h("p.bad", "These workers differ in their policies or limits."),
  );
}

export function showLetters(status, letters, canListMore) {
  const isPartial = letters.length < status.dead_letters;
  const row = (letter) =>
    h("tr", { "data-key": letter.entry },
      h("td.name", h("button.link", { "data-action": "letter", "data-entry": letter.entry }, letter.id)),
      h("td.name", letter.run === null ? "–" : `${letter.run} / ${letter.iteration}`),
      h("td", badge(letter.status)),
      h("td.reason", letter.reason),
      h("td.tight", ago(status.now_ms - letter.died_ms)),
      h("td.tight", letter.replayable
        ? h("button", { "data-action": "replay", "data-entry": letter.entry }, "Replay")
        : h("small", "not replayable")));
  show(byId("dead-basis"), isPartial && `the newest ${count(letters.length)} of ${count(status.dead_letters)}`);
  show(
    byId("dead"),
    letters.length
      ? table(["Job", "Run / iteration", "Status", "Reason", "Died", ""], letters.map(row))
      : empty("None. Jobs that hit a limit, crash, are invalid or lose their workers wait here for a replay."),
    isPartial && canListMore && h("button.link", { "data-action": "more-letters" }, "Show more"),
  );
}
