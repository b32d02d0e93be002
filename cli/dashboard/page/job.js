// One job: its code with its events on their lines, its error, its value, its output and its charts.

import { ask, call } from "./api.js";
import { badge, byId, empty, h, show } from "./dom.js";
import { bytes, duration, figure } from "./format.js";

const MOST_IMAGES = 24;

let current = null;
let imageUrls = [];

const hintOf = (error) => error.hint && h("span.hint", error.hint);

const subjectOf = ({ subject, message }) => subject && !message.includes(subject) && [": ", h("code", subject)];

// Events and the error, each as {tone, line, node}. A rejection's error only sums up its events.
function notesOf({ events, error, status }) {
  const note = (tone, label, line, ...words) => ({
    tone,
    line,
    node: h("div.note", { "data-tone": tone }, h("b", label), " ", words),
  });
  const echo = error && events.find((event) => event.line === error.line && event.message === error.message);
  const notes = events.map((event) =>
    note(event.layer, `${event.layer} · ${event.rule}`, event.line,
      event.message, subjectOf(event), event === echo && hintOf(error)));
  if (error && !echo) {
    notes.push(note(status, error.type, status === "rejected" ? null : error.line, error.message, hintOf(error)));
  }
  return notes;
}

function listing({ code, code_is_cut: isCut }, notes) {
  // Python ends a line at any of these.
  const lines = code ? code.replace(/[\r\n]+$/, "").split(/\r\n|\r|\n/) : [];
  const rows = lines.map((text, index) => {
    const here = notes.filter((note) => note.line === index + 1);
    return h("li", { "data-tone": here[0]?.tone }, h("code", text), here.map((note) => note.node));
  });
  return [
    notes.filter((note) => !(note.line >= 1 && note.line <= lines.length)).map((note) => note.node),
    lines.length ? h("ol.code", rows) : h("p.aside", "There is no code to show. Only the latest jobs and dead letters keep theirs."),
    lines.length > 0 && isCut && h("p.aside", "Only the start of the code is shown."),
  ];
}

function facts({ run, iteration, attempt, replay, usage, provenance, lookahead }) {
  const parts = [
    run !== null && `${run} #${iteration}`,
    `waited ${duration(usage.queue_ms)}`,
    provenance && `ran ${duration(usage.run_ms)}`,
    usage.peak_memory_mb && `${figure(usage.peak_memory_mb)} MB`,
    provenance && `policy ${provenance.policy}`,
    attempt > 1 && `attempt ${attempt}`,
    replay && `replay ${replay}`,
    lookahead && `look-ahead check: ${lookahead.verdict}`,
  ];
  return h("p.facts", parts.filter(Boolean).join(" · "));
}

const block = (name, text) => text && [h("h3", name), h("pre", text)];

function files({ artifacts }) {
  const images = artifacts.filter((file) => file.is_image).slice(0, MOST_IMAGES);
  const others = artifacts.filter((file) => !images.includes(file));
  return artifacts.length > 0 && [
    h("h3", "Charts and files"),
    images.map(({ name }) => h("figure", h("img", { alt: name, "data-name": name }), h("figcaption", name))),
    h("ul.files", others.map(({ name, size }) => h("li", name, " ", h("small", bytes(size))))),
  ];
}

function replayForm(letter) {
  return letter?.replayable && h("p.replay",
    h("input", { id: "limit", placeholder: "A new limit, as wall_s=60", "aria-label": "A limit to change" }),
    h("button", { "data-action": "replay-changed", "data-entry": letter.entry }, "Replay"));
}

function describe(view, summary) {
  const { reply } = view;
  const heading = h("h2", h("span.name", summary.id), badge(reply?.status ?? summary.status));
  if (!reply) return [heading, h("p.aside", "Its reply has expired."), listing(view, [])];
  return [
    heading,
    facts(reply),
    reply.status !== summary.status &&
      h("p.aside", `This job ended ${summary.status}. Shown is the reply that its id has now.`),
    replayForm(summary),
    listing(view, notesOf(reply)),
    block("Value", reply.preview),
    files(view),
    block("Printed", view.stdout),
    block("Standard error", view.stderr),
    block("Traceback", reply.error?.traceback),
    view.missing && h("p.aside", `The reply's large part cannot be shown: ${view.missing}.`),
  ];
}

// By fetch, since an <img> cannot send the token.
async function loadImages(query) {
  for (const image of byId("job").querySelectorAll("img")) {
    const blob = await call("image", { ...query, name: image.dataset.name }).then((answer) => answer.blob(), () => null);
    if (current !== query) return;
    if (blob) imageUrls.push((image.src = URL.createObjectURL(blob)));
  }
}

function replacePanel(...children) {
  imageUrls.forEach(URL.revokeObjectURL);
  imageUrls = [];
  byId("job").replaceChildren();
  show(byId("job"), children);
}

export function closeJob() {
  current = null;
  replacePanel(h("h2", "Job"), empty("Choose a job's square, or a dead letter, to see its code, events and charts."));
}

// `summary` is a record of an ended job, or a dead letter.
export async function openJob(summary) {
  const query = summary.entry ? { entry: summary.entry } : { run: summary.run, id: summary.id, mark: summary.mark };
  current = query;
  const content = await ask("job", query).then(
    (view) => describe(view, summary),
    (problem) => [h("h2", h("span.name", summary.id)), empty(`It cannot be shown: ${problem.message}.`)],
  );
  if (current !== query) return;
  replacePanel(content);
  byId("job").querySelector("h2").scrollIntoView({ block: "nearest" });
  await loadImages(query);
}
