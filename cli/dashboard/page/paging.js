// Long lists show their first items, and a button for more.

import { h } from "./dom.js";
import { count } from "./format.js";

// How many items each list shows, where the user has asked for more.
const lengths = new Map();

export function showMore({ list, length }) {
  lengths.set(list, Number(length));
}

export const lengthOf = (list, first) => lengths.get(list) ?? first;

// Gives the items to show and the button, if one is needed. `list` names the list.
export function paged(list, items, first, noun) {
  const length = lengthOf(list, first);
  const attributes = { "data-action": "more", "data-key": `more ${list}`, "data-list": list, "data-length": length * 4, tabindex: -1 };
  const button = items.length > length && h("button.link", attributes, `${count(items.length - length)} more ${noun}`);
  return [items.slice(0, length), button];
}
