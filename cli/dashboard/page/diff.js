// The difference between two texts, line by line.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { linesOf } from "./listing.js";

const CONTEXT = 3;
// Past this many pairs of lines, all between the common start and the common end is shown as replaced.
const MOST_PAIRS = 4e6;

// Gives [sign, line] for each line, by the longest common subsequence. The sign is "-", "+" or " ".
function alignMiddle(old, fresh) {
  const width = fresh.length + 1;
  const isSmall = old.length * fresh.length <= MOST_PAIRS;
  const common = new Uint16Array(isSmall ? (old.length + 1) * width : 0);
  for (let i = old.length - 1; isSmall && i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      const at = i * width + j;
      common[at] = old[i] === fresh[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
    }
  }
  const rows = [];
  for (let i = 0, j = 0; i < old.length || j < fresh.length;) {
    const dropsOld = !isSmall || j === fresh.length || common[(i + 1) * width + j] >= common[i * width + j + 1];
    const sign = old[i] === fresh[j] ? " " : i < old.length && dropsOld ? "-" : "+";
    rows.push([sign, sign === "+" ? fresh[j] : old[i]]);
    if (sign !== "+") i++;
    if (sign !== "-") j++;
  }
  return rows;
}

function align(old, fresh) {
  const shorter = Math.min(old.length, fresh.length);
  let start = 0;
  let end = 0;
  while (start < shorter && old[start] === fresh[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === fresh.at(-1 - end)) end++;
  const same = (lines) => lines.map((line) => [" ", line]);
  const middle = (lines) => lines.slice(start, lines.length - end);
  return [...same(old.slice(0, start)), ...alignMiddle(middle(old), middle(fresh)), ...same(old.slice(old.length - end))];
}

// Null where the lines are the same.
export function difference(oldText, freshText) {
  const rows = align(linesOf(oldText), linesOf(freshText));
  const isChange = ([sign]) => sign !== " ";
  if (!rows.some(isChange)) return null;
  const shown = [];
  let skipped = 0;
  let line = 0;
  const sumUp = () => skipped > 0 && shown.push(h("li.skipped", `${plural(skipped, "line")} the same`));
  rows.forEach(([sign, text], index) => {
    if (sign !== "-") line++;
    if (!rows.slice(Math.max(index - CONTEXT, 0), index + CONTEXT + 1).some(isChange)) {
      skipped++;
      return;
    }
    sumUp();
    skipped = 0;
    const attributes = { "data-line": `${sign === "-" ? "" : line} ${sign}`, "data-tone": { "-": "removed", "+": "added" }[sign] };
    shown.push(h("li", attributes, h({ "-": "del", "+": "ins", " ": "span" }[sign], h("code", text))));
  });
  sumUp();
  return h("ol.code.diff", { tabindex: 0 }, shown);
}
