// The panel of the job or dead letter that the address names. It follows a job until that has ended, and asks
// again for whatever an outage kept from it.

import { address, closeLink, jobLink, link, runLink } from "./address.js";
import { asProblem, ask, askImage } from "./api.js";
import { byId, dotted, empty, h, show, tabs } from "./dom.js";
import { duration, figure, literal, membersOf } from "./format.js";
import { MOST_IMAGES, changesPart, inputsPart, resultPart, verdictsOf } from "./job_parts.js";
import { replayForm } from "./letters.js";
import { revealFirstMarks } from "./listing.js";
import { follow, liveText } from "./live.js";
import { outcomeBadge } from "./squares.js";
import { jobBefore } from "./tree.js";

let panel = null;

class Panel {
  view = null;
  problem = null;
  // Undefined until it has been looked for, and null where there is no job before this one.
  before;
  imageUrls = new Map();
  #stamp = null;

  constructor({ job, letter }) {
    this.key = job ?? letter;
    if (job) {
      const [run, id, mark] = job.split("/");
      this.query = { run, id, mark };
    } else {
      const [entry, diedMs] = letter.split("-");
      this.query = { entry, died_ms: diedMs };
    }
  }

  // As the run's list has it.
  listed(store) {
    return store.runs.get(this.query.run)?.byKey.get(this.key);
  }

  // Asks for the job again only where it may have changed.
  async refresh(store) {
    const listed = this.listed(store);
    const pending = this.view?.pending && (await follow(this.query));
    const stamp = [listed?.status, listed?.seq, listed?.mark, this.view?.letter && store.status.dead_letters].join();
    if (!this.view || this.problem || stamp !== this.#stamp || pending?.status !== this.view.pending?.status) {
      this.asked = { ...this.query, mark: this.query.mark ?? listed?.mark };
      const view = await ask("job", this.asked);
      if (view.reply?.replay !== this.view?.reply?.replay) this.dropImages();
      if (JSON.stringify(view) !== JSON.stringify(this.view)) this.view = view;
      if (view.pending) await follow(this.query);
    }
    this.#stamp = stamp;
    this.problem = null;
  }

  async readBefore(store) {
    const listed = this.listed(store);
    const job = listed && jobBefore(store.runs.get(listed.run), listed);
    if (!job) this.before = null;
    if (!job || (this.before?.view && this.before.job.id === job.id && this.before.job.status === job.status)) return;
    const found = await ask("job", { run: job.run, id: job.id, mark: job.mark }).then((view) => ({ view }), (error) => ({ problem: asProblem(error) }));
    this.before = { job, ...found };
  }

  // By fetch, since an <img> cannot send the token.
  async readImages() {
    for (const { name } of this.view.artifacts.filter((file) => file.is_image).slice(0, MOST_IMAGES)) {
      if (this.imageUrls.has(name)) continue;
      const image = await askImage({ ...this.asked, name });
      if (panel !== this) return;
      this.imageUrls.set(name, URL.createObjectURL(image));
    }
  }

  dropImages() {
    this.imageUrls.forEach((url) => URL.revokeObjectURL(url));
    this.imageUrls.clear();
  }
}

// Makes the panel that of the address. Gives whether that is a change.
export function choosePanel() {
  const { job, letter } = address();
  if ((job ?? letter) === panel?.key) return false;
  panel?.dropImages();
  panel = (job ?? letter) ? new Panel({ job, letter }) : null;
  byId("job").scrollTop = 0;
  return true;
}

// In an outage, a job that has yet to be read says why.
export function notePanelProblem(problem) {
  if (panel && !panel.view) panel.problem = problem;
}

export const panelJob = () => (panel?.query.id ? panel.query : null);
export const panelLetter = () => panel?.view?.letter;

// `changed` is called when the job has come, which may be well before its images.
export async function refreshPanel(store, changed) {
  const current = panel;
  if (!current) return;
  try {
    await current.refresh(store);
    changed();
    await current.readImages();
  } catch (error) {
    current.problem = asProblem(error);
  }
}

// Which job that is depends on the run's record, so call this after reading it.
export async function readJobBefore(store) {
  if (address().part === "changes") await panel?.readBefore(store);
}

function facts({ reply, pending, inputs }, nowMs) {
  const { run, iteration } = pending ?? reply ?? {};
  const after = typeof inputs?.after === "string" && inputs.after;
  const place = [
    run && h("span", h("a", { href: runLink(run) }, run), ` #${iteration}`),
    run && after && h("span", "after ", h("a", { href: jobLink({ run, id: after }) }, after)),
  ];
  if (pending?.started_ms) return dotted(place, `running for ${duration(nowMs - pending.started_ms)} on ${pending.worker}`);
  if (pending) return dotted(place, `waiting for ${duration(nowMs - pending.queued_ms)}`);
  if (!reply) return null;
  const { usage, provenance, attempt, replay } = reply;
  return dotted(place,
    `waited ${duration(usage.queue_ms)}`,
    provenance && `ran ${duration(usage.run_ms)}`,
    usage.peak_memory_mb > 0 && `${figure(usage.peak_memory_mb)} MB`,
    provenance?.resumed === "replay" && "checkpoint rebuilt",
    attempt > 1 && `attempt ${attempt}`,
    replay > 0 && `replay ${replay}`,
    reply.status === "ok" && !membersOf(verdictsOf(reply)).length && "no check was asked for");
}

function remark({ view, problem, query }, listed) {
  if (problem?.status === 404 && query.entry) return "This is no longer a dead letter. It was replayed or purged, or Redis has lost it.";
  if (problem) return `It cannot be read: ${problem.message}.${problem.isRefusal ? "" : " Trying again."}`;
  if (!view) return "Reading it…";
  if (view.refused) {
    return ["This message was refused, and never ran, because ", h("a", { href: jobLink({ run: query.run, id: query.id }) }, "another job"),
      " had its id.", !view.letter && " Nothing of it is kept."];
  }
  if (view.pending || view.reply) return null;
  return listed ? "Its reply has expired." : "This queue has no such job. It may have expired, or no worker has read it yet.";
}

function neighbours(listed, store) {
  const jobs = listed ? store.runs.get(listed.run).jobs : [];
  const step = (sign, label, job) => h("a.tool", { href: job && jobLink(job), "aria-label": job && label, title: label, "data-key": label }, sign);
  const at = jobs.indexOf(listed);
  return jobs.length > 1 && [step("‹", "The previous job", jobs[at - 1]), step("›", "The next job", jobs[at + 1])];
}

function showHead(store, part) {
  const { view, query, problem } = panel;
  const listed = panel.listed(store);
  const ended = view?.reply && { status: view.reply.status, verdicts: verdictsOf(view.reply) };
  const state = view?.refused ? { refused: true } : view?.pending ? { ...view.pending, isLost: listed?.isLost } : (ended || listed);
  const params = membersOf(view?.inputs?.params).map(([name, value]) => `${name}=${literal(value)}`).join("  ");
  const words = remark(panel, listed);
  const text = view?.pending?.started_ms && liveText(query);
  const tab = (key, label) => [label, link({ part: key }), part === key];
  const oldText = byId("live-text");
  const staysAtEnd = !oldText || oldText.scrollTop + oldText.clientHeight >= oldText.scrollHeight - 4;
  show(byId("job-head"),
    h("h2", h("span.name", query.id ?? view?.letter?.id ?? `Dead letter ${query.entry}`), state && outcomeBadge(state),
      h("span.tools", { "data-key": "tools" }, neighbours(listed, store),
        h("a.tool", { href: closeLink(), "aria-label": "Close the job", title: "Close (Esc)", "data-key": "close" }, "×"))),
    view && h("p.facts", facts(view, store.status.now_ms)),
    params && h("p.facts.params", { title: params, "data-key": "params" }, params),
    words && h(problem ? "p.remark.bad" : "p.remark", { "data-key": "remark" }, words),
    view?.letter && !view.pending && replayForm(view.letter, store),
    view?.pending?.started_ms && h("div", { "data-key": "live" },
      text ? h("pre", { id: "live-text", tabindex: 0, "aria-label": "Printed so far" }, text)
        : h("p.aside", view.inputs?.live ? "It has printed nothing yet." : "Its printed text comes when it ends, since it was not sent with live.")),
    (view?.reply || view?.inputs || view?.code) &&
      h("div", { "data-key": "tabs" }, tabs("Parts of the job",
        [tab(null, "Code and result"), tab("inputs", "Inputs"), listed && !listed.refused && tab("changes", "Changes")].filter(Boolean))));
  if (text && staysAtEnd) byId("live-text").scrollTop = byId("live-text").scrollHeight;
}

// What the body was last drawn from. Code can be long, so it is drawn only when one of these changes.
let drawn = [];

function showBody(part) {
  const { view, before, imageUrls } = panel ?? {};
  const sources = [panel, view, part, before, imageUrls?.size];
  const changes = sources.map((source, index) => source !== drawn[index]);
  if (!changes.includes(true)) return;
  drawn = sources;
  const body = byId("job-body");
  // An image that arrives must not reset what the user has scrolled or opened.
  const isNew = changes.slice(0, 3).includes(true);
  if (isNew) body.replaceChildren();
  if (!view || !(view.reply || view.inputs || view.code)) return;
  show(body, part === "inputs" ? inputsPart(view) : part === "changes" ? changesPart(view, before) : resultPart(view, imageUrls));
  if (isNew) revealFirstMarks(body);
}

export function showPanel(store) {
  const asked = address().part;
  const listed = panel?.listed(store);
  const part = asked === "inputs" || (asked === "changes" && listed && !listed.refused) ? asked : null;
  if (panel) showHead(store, part);
  else show(byId("job-head"), h("h2", "Job"), empty("Choose a job's square, or a dead letter, to see its code, verdicts and charts."));
  showBody(part);
}
