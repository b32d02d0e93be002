// Figures as a person reads them.

export const STATUSES = ["ok", "error", "rejected", "denied", "limit", "crashed", "invalid", "failed", "cancelled"];

export const count = (number) => number.toLocaleString("en-US");

export const figure = (number) => (number >= 100 ? count(Math.round(number)) : String(Number(number.toPrecision(2))));

// A score, to four significant digits or to the unit, whichever shows more.
export function number(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? count(Math.round(value)) : String(Number(value.toPrecision(4)));
}

// A param, or any other piece of a user's data.
export const literal = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// The members of what should be a map, though a broken message may have anything there.
export const membersOf = (value) => (value instanceof Object && !Array.isArray(value) ? Object.entries(value) : []);

// Puts "study-2" before "study-10".
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  const [size, unit] = [[86400e3, "d"], [3600e3, "h"], [60e3, "min"], [1e3, "s"]].find(([least]) => ms >= least) ?? [1, "ms"];
  return `${figure(Math.max(ms, 0) / size)} ${unit}`;
}

export const ago = (ms) => (ms < 1000 ? "just now" : `${duration(Math.round(ms / 1000) * 1000)} ago`);

export function bytes(size) {
  const [step, unit] = [[1 << 30, "GB"], [1 << 20, "MB"], [1 << 10, "KB"]].find(([least]) => size >= least) ?? [1, "bytes"];
  return `${figure(size / step)} ${unit}`;
}
