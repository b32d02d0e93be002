// Figures as a person reads them.

export const STATUSES = ["ok", "error", "rejected", "denied", "limit", "crashed", "invalid", "failed", "cancelled"];

export const count = (number) => number.toLocaleString("en-US");

export const figure = (number) => (number >= 100 ? count(Math.round(number)) : String(Number(number.toPrecision(2))));

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  const [size, unit] = [[86400e3, "d"], [3600e3, "h"], [60e3, "min"], [1e3, "s"]].find(([least]) => ms >= least) ?? [1, "ms"];
  return `${figure(Math.max(ms, 0) / size)} ${unit}`;
}

export const ago = (ms) => (ms < 1000 ? "just now" : `${duration(Math.round(ms / 1000) * 1000)} ago`);

export function bytes(size) {
  const [step, unit] = [[1 << 20, "MB"], [1 << 10, "KB"]].find(([least]) => size >= least) ?? [1, "bytes"];
  return `${figure(size / step)} ${unit}`;
}
