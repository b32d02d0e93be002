// A box with `data-arrows` is one stop for the Tab key, however many links it has. The arrow keys move within it.
// Its links and buttons are made with a `tabindex` of -1.

const stops = new WeakMap();

const itemsOf = (box) => [...box.querySelectorAll("[tabindex]")];

// Call this after drawing.
export function placeTabStops() {
  for (const box of document.querySelectorAll("[data-arrows]")) {
    const last = stops.get(box);
    const stop = box.contains(last ?? null) ? last : box.querySelector("[tabindex]");
    for (const other of box.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
    if (stop) stop.tabIndex = 0;
  }
}

// Of the items in the next row that way, the one that is most nearly in line. `step` is 1 or -1.
function inNextRow(items, index, step) {
  const from = items[index].getBoundingClientRect();
  const isPast = (box, row) => (step > 0 ? box.top >= row.bottom - 1 : box.bottom <= row.top + 1);
  let row = null;
  let nearest = null;
  for (let at = index + step; items[at]; at += step) {
    const box = items[at].getBoundingClientRect();
    if (row && isPast(box, row)) break;
    if (!row && !isPast(box, from)) continue;
    row ??= box;
    const distance = Math.abs(box.left - from.left);
    if (!nearest || distance < nearest.distance) nearest = { item: items[at], distance };
  }
  return nearest?.item;
}

const MOVES = {
  ArrowLeft: (items, index) => items[index - 1],
  ArrowRight: (items, index) => items[index + 1],
  ArrowUp: (items, index) => inNextRow(items, index, -1),
  ArrowDown: (items, index) => inNextRow(items, index, 1),
  Home: (items) => items[0],
  End: (items) => items.at(-1),
};

document.addEventListener("keydown", (event) => {
  const box = event.target.closest("[data-arrows]");
  // With Alt or Meta, the arrows are the browser's Back and Forward.
  if (!box || !MOVES[event.key] || event.altKey || event.metaKey || event.target === box) return;
  event.preventDefault();
  const items = itemsOf(box);
  MOVES[event.key](items, items.indexOf(event.target))?.focus();
});

document.addEventListener("focusin", ({ target }) => {
  const box = target.closest?.("[data-arrows]");
  if (!box || target === box) return;
  stops.set(box, target);
  placeTabStops();
});
