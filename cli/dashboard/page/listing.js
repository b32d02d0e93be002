// Code, with a job's events and its error on their lines.

import { h } from "./dom.js";

const MOST_JUMPS = 12;
const SHORT_CODE_LINES = 12;

// Python ends a line at any of these.
export const linesOf = (text) => (text ? text.replace(/[\r\n]+$/, "").split(/\r\n|\r|\n/) : []);

// Gives {tone, label, file, line, message, subject, hint} for each event, and for the error. A reply gives the same
// words in several places, so that each place can be read alone. Here they stand together, and are said once.
export function marksOf({ events, error, status }) {
  const marks = events.map((event) =>
    ({ ...event, tone: event.layer, label: `${event.layer} · ${event.rule}` }));
  if (!error) return marks;
  // A rejection's error only sums up its events.
  const echo = status === "rejected" ? marks[0] : marks.find((mark) => mark.message === error.message);
  const hint = linesOf(error.hint)
    .map((advice) => marks.reduce((rest, { message }) => withoutRepeats(rest, message), advice))
    .filter(Boolean)
    .join("\n");
  if (echo) echo.hint = hint;
  else marks.push({ tone: status, label: error.type, line: error.line, message: error.message, hint });
  return marks;
}

// `advice` without those of its sentences that `message` has already.
function withoutRepeats(advice, message) {
  const bare = (text) => text.toLowerCase().replace(/[.\s]+$/, "");
  return advice.split(/(?<=\.) (?=[A-Z])/).filter((sentence) => !bare(message).includes(bare(sentence))).join(" ");
}

export function markNode({ tone, label, message, subject, hint }) {
  return h("div.note", { "data-tone": tone },
    h("b", label), " ", message,
    subject && !message.includes(subject) && [": ", h("code", subject)],
    hint && h("span.hint", hint));
}

// Marks that belong to no line of the code stand above it.
export function listing(code, marks) {
  const lines = linesOf(code);
  const isPlaced = ({ line }) => line >= 1 && line <= lines.length;
  const rows = lines.map((text, index) => {
    const here = marks.filter((mark) => mark.line === index + 1);
    return h("li", { "data-line": index + 1, "data-tone": here[0]?.tone }, h("code", text), here.map(markNode));
  });
  const marked = [...new Set(marks.filter(isPlaced).map(({ line }) => line))].sort((a, b) => a - b);
  return h("div.listing",
    marks.filter((mark) => !isPlaced(mark)).map(markNode),
    marked.length > 1 && lines.length > SHORT_CODE_LINES && h("p.aside.jumps", "Marked lines:",
      marked.slice(0, MOST_JUMPS).map((line) => h("button.link", { "data-action": "jump", "data-line": line }, line)),
      marked.length > MOST_JUMPS && "…"),
    lines.length > 0 && h("ol.code", { tabindex: 0, "aria-label": "Code" }, rows));
}

// Scrolls only the code's own box, so that the page stays still.
function reveal(row) {
  const box = row.parentElement;
  box.scrollTop = row.offsetTop - Math.max((box.clientHeight - row.offsetHeight) / 3, 0);
}

export function revealFirstMarks(parent) {
  for (const box of parent.querySelectorAll(".listing .code")) {
    const row = box.querySelector("li[data-tone]");
    if (row && row.offsetTop + row.offsetHeight > box.clientHeight / 2) reveal(row);
  }
}

export const jump = (button) => reveal(button.closest(".listing").querySelector(`li[data-line="${button.dataset.line}"]`));
