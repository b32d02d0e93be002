// The three parts of a job's panel: what came of it, what it was given, and how that differs from the job before.
// A `view` is the server's answer for one job.

import { jobLink } from "./address.js";
import { difference } from "./diff.js";
import { badge, dotted, h, table } from "./dom.js";
import { bytes, count, literal, membersOf, number, plural } from "./format.js";
import { listing, markNode, marksOf } from "./listing.js";

export const MOST_IMAGES = 24;

const block = (name, text) => text && [h("h3", name), h("pre", { tabindex: 0 }, text)];

const figureOf = (label, value) => Number.isFinite(value) && `${label} ${number(value)}`;

const CHECKS = {
  lookahead: ["Look-ahead check", ({ first, column, cuts, covered, uncovered }) => [
    cuts > 0 && `${plural(cuts, "cut")} compared`,
    first && `first differs at ${first}`,
    column && `in ${column}`,
    covered?.length > 0 && `covers ${covered.join(", ")}`,
    uncovered?.length > 0 && `does not cover ${uncovered.join(", ")}`,
  ]],
  placebo: ["Placebo check", ({ score, noise, p_value: pValue, runs }) => [
    figureOf("score", score), figureOf("on noise", noise), figureOf("p =", pValue), runs > 0 && plural(runs, "rerun"),
  ]],
};

export const verdictsOf = (reply) =>
  Object.fromEntries(Object.keys(CHECKS).filter((check) => reply[check]).map((check) => [check, reply[check].verdict]));

function verdicts(reply) {
  return Object.entries(CHECKS).filter(([check]) => reply[check]).map(([check, [name, factsOf]]) => {
    const { verdict, reason } = reply[check];
    return h("div.note.verdict", { "data-key": check, "data-tone": verdict },
      h("p", h("b", name), " ", badge(verdict), " ", reason),
      h("small", dotted(factsOf(reply[check]))));
  });
}

function artifacts(view, imageUrls) {
  const images = view.artifacts.filter((file) => file.is_image).slice(0, MOST_IMAGES);
  const others = view.artifacts.filter((file) => !images.includes(file));
  return view.artifacts.length > 0 && [
    h("h3", "Charts and files"),
    images.map(({ name }) => h("figure", h("img", { alt: name, src: imageUrls.get(name) }), h("figcaption", name))),
    h("ul.files", others.map(({ name, size }) => h("li", name, " ", h("small", bytes(size))))),
  ];
}

function code(view, marks) {
  const modules = [...new Set(marks.map((mark) => mark.file).filter(Boolean))];
  const textOf = (name) => view.files.find((file) => file.name === name)?.text;
  return [
    listing(view.code, marks.filter((mark) => !mark.file)),
    !view.code && !view.inputs && h("p.aside", "Its code is not kept."),
    view.code && view.code_is_cut && h("p.aside", "Only the start of the code is kept."),
    modules.map((name) => [h("h3", name), listing(textOf(name), marks.filter((mark) => mark.file === name))]),
  ];
}

export function resultPart(view, imageUrls) {
  const { reply } = view;
  if (!reply || view.pending) return code(view, []);
  // A leak's event repeats its verdict, and adds only a line.
  const isLeak = ({ layer }) => layer === "lookahead";
  const suspects = new Map(reply.events.filter((event) => isLeak(event) && event.line).map(({ file, line }) =>
    [`${line} ${file}`, { file, line, tone: "leak", label: "leak", message: "This line may be the cause." }]));
  const marks = [...marksOf(reply).filter((mark) => !isLeak(mark)), ...suspects.values()];
  const dropped = membersOf(reply.dropped).map(([field, size]) => `${bytes(size)} of its ${field}`);
  return [
    verdicts(reply),
    (reply.notes ?? []).map((message) => markNode({ tone: "note", label: "Note", message })),
    code(view, marks),
    artifacts(view, imageUrls),
    block("Value", reply.preview),
    block("Printed", view.stdout),
    block("Standard error", view.stderr),
    reply.error?.traceback && h("details", h("summary", "Traceback"), h("pre", { tabindex: 0 }, reply.error.traceback)),
    dropped.length > 0 && h("p.aside", `Redis had no room for ${dropped.join(" and ")}.`),
    view.missing && h("p.aside", `The reply's large part cannot be shown: ${view.missing}.`),
  ];
}

const isGiven = ([, value]) => value !== null && value !== undefined;

const settingsText = (map) => membersOf(map).filter(isGiven).map(([name, value]) => `${name}=${literal(value)}`).join(", ");

// A frame is a name or a window in the job, and an id or a window in the reply's provenance.
function frameText(asked, used) {
  const { ref, ...window } = typeof asked === "string" ? { ref: asked } : Object.fromEntries(membersOf(asked ?? used));
  const id = String(used?.ref ?? used?.id ?? used ?? "");
  return dotted(ref, settingsText(window), id && id !== ref && id.slice(0, "sha256:".length + 12)).join("");
}

// Gives [heading, [[name, value]…]] for each group of inputs. The reply has the seed and limits that were used.
function inputGroups({ inputs, files, reply }) {
  const { params, meta, frames, ...asked } = inputs ?? {};
  const used = reply?.provenance ?? {};
  const [askedFrames, usedFrames] = [frames, used.frames].map((map) => new Map(membersOf(map).filter(isGiven)));
  const settings = { ...asked, seed: used.seed ?? asked.seed, policy: used.policy ?? asked.policy, limits: settingsText(used.limits ?? asked.limits) || null };
  return [
    ["Params", membersOf(params ?? used.params)],
    ["Frames and windows", [...new Set([...askedFrames.keys(), ...usedFrames.keys()])].map((name) =>
      [name, frameText(askedFrames.get(name), usedFrames.get(name))])],
    ["Files", files.map(({ name, about }) => [name, settingsText(about) || about])],
    ["Meta", membersOf(meta)],
    ["Settings", membersOf(settings).filter(isGiven)],
    ["Versions", membersOf(used.versions).filter(isGiven)],
  ];
}

const NO_INPUTS = "The job itself is not kept: it has expired, or version 0.1.0 ended it. Only what its reply says is shown.";

export function inputsPart(view) {
  const group = ([heading, members]) => members.length > 0 && [
    h("h3", heading),
    h("dl.members", members.map(([name, value]) => [h("dt", name), h("dd", literal(value))])),
    heading === "Files" && view.files.filter((file) => file.text).map(({ name, text }) =>
      h("details", { "data-key": name }, h("summary", name), listing(text, []))),
  ];
  return [!view.inputs && h("p.aside", NO_INPUTS), inputGroups(view).map(group)];
}

// As JSON, so that 5 and "5" are seen to differ.
function changedInputs(old, fresh) {
  const flat = (view) => new Map(inputGroups(view).flatMap(([heading, members]) => members.map(([name, value]) =>
    [`${heading.split(" ")[0].toLowerCase()} · ${name}`, ["Params", "Meta"].includes(heading) ? JSON.stringify(value) : literal(value)])));
  const [before, now] = [flat(old), flat(fresh)];
  return [...new Set([...now.keys(), ...before.keys()])]
    .filter((name) => before.get(name) !== now.get(name))
    .map((name) => h("tr", h("th", { scope: "row" }, name), h("td", before.get(name) ?? "–"), h("td", now.get(name) ?? "–")));
}

// `before` is {job, view}, or {job, problem}.
export function changesPart(view, before) {
  if (!before) return h("p.aside", before === null ? "No job comes before this one." : "Reading it…");
  const heading = h("p.aside", "Compared with ", h("a", { href: jobLink(before.job) }, before.job.id), ` of iteration ${count(before.job.iteration)}.`);
  if (!before.view) return [heading, h("p.aside", `That job cannot be read: ${before.problem.message}.`)];
  const old = before.view;
  const isKept = ({ inputs, code: text, code_is_cut: isCut }) => inputs || (text && !isCut);
  const rows = old.inputs && view.inputs && changedInputs(old, view);
  const fileChanges = view.files.map(({ name, text }) => {
    const oldText = old.files.find((file) => file.name === name)?.text;
    const changed = text && oldText && difference(oldText, text);
    return changed && [h("h3", name), changed];
  });
  return [
    heading,
    h("h3", "Code"),
    isKept(old) && isKept(view)
      ? (difference(old.code, view.code) ?? h("p.aside", "The same."))
      : h("p.aside", "The code of one of the two is not kept."),
    fileChanges,
    h("h3", "Inputs"),
    !rows ? h("p.aside", "Those of one of the two are not kept.")
      : rows.length ? h("div.changes", table(["Input", "Before", "Now"], rows)) : h("p.aside", "The same."),
    old.reply && view.reply && !view.pending &&
      [h("h3", "Value"), difference(old.reply.preview, view.reply.preview) ?? h("p.aside", "The previews are the same.")],
  ];
}
