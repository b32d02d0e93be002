// Building and updating the page. Strings only ever become text nodes, so a job's text stays text.

const SVG_TAGS = new Set(["svg", "g", "rect", "line", "path", "circle", "text", "title"]);

// Control characters and direction overrides, which could make code read as other code.
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

export const byId = (id) => document.getElementById(id);

function printable(text) {
  return String(text)
    .replaceAll("\r\n", "\n")
    .replace(UNSEEN, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

// Lists may nest, and null, false and "" stand for nothing.
function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : document.createTextNode(printable(child))));
}

// h("td.number", {title: "…"}, "12"). The attributes are optional, and null or false leaves one out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== undefined && value !== false) node.setAttribute(name, value);
  }
  for (const child of nodesOf(children)) node.append(child);
  return node;
}

const keyOf = (node) => node.dataset?.key;

function update(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    // Whether a <details> is open is the user's choice.
    if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  show(node, [...wanted.childNodes]);
  // Once the user has picked an option, its attribute no longer decides.
  if (node.nodeName === "SELECT") node.value = node.querySelector("[selected]")?.value;
}

// Makes `parent` hold `children`, but keeps the nodes that it has, so that focus, a selection and a click under
// way survive each refresh. A node with a `data-key` is only ever reused for the same key: a button must not come
// to stand for another job under the pointer.
export function show(parent, ...children) {
  const nodes = nodesOf(children);
  const keys = new Set(nodes.map(keyOf));
  // These go first. Otherwise the nodes behind them would be moved, and a node that moves loses the focus.
  for (const node of [...parent.children]) {
    if (keyOf(node) && !keys.has(keyOf(node))) node.remove();
  }
  const keyed = new Map([...parent.children].filter(keyOf).map((node) => [keyOf(node), node]));
  let place = parent.firstChild;
  for (const wanted of nodes) {
    const alike = place && !keyOf(place) && place.nodeName === wanted.nodeName;
    const kept = keyOf(wanted) ? keyed.get(keyOf(wanted)) : alike && place;
    if (kept) update(kept, wanted);
    if (kept && kept === place) place = place.nextSibling;
    else parent.insertBefore(kept || wanted, place);
  }
  while (place) {
    const unwanted = place;
    place = place.nextSibling;
    unwanted.remove();
  }
}

export const empty = (...words) => h("p.empty", ...words);

export const badge = (tone, text = tone) => h("span.badge", { "data-tone": tone }, text);

// Short facts in a row. Those that are false or empty are left out.
export const dotted = (...facts) => facts.flat().filter(Boolean).flatMap((fact, index) => (index ? [" · ", fact] : [fact]));

// Sets the part `name` of the address. `options` are [value, text].
export function choice(label, name, options, chosen) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("label.choice", { "data-key": name }, label, h("select", { name }, options.map(option)));
}

// `links` are [text, href, whether it is the current one].
export function tabs(label, links) {
  return h("nav.tabs", { "aria-label": label },
    links.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent }, text)));
}

export function table(headings, rows) {
  return h("table", h("thead", h("tr", headings.map((heading) => h("th", heading)))), h("tbody", rows));
}

export function meter(share, tone) {
  const bar = h("rect", { width: `${Math.min(share, 1) * 100}%`, height: "100%" });
  return h("svg.meter", { "data-tone": tone, "aria-hidden": "true" }, bar);
}
