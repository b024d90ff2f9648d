// Everything from the service goes in as text or as a number, never as markup.

export const byId = (id) => document.getElementById(id);
export const show = (id, text) => { if (byId(id).textContent !== text) byId(id).textContent = text; };
export const count = (value) => value.toLocaleString("en");
export const plural = (number, word) => `${count(number)} ${word}${number === 1 ? "" : "s"}`;
export const withUnit = (text, unit) => unit && text !== "–" ? `${text} ${unit}` : text;

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function shape(tag, attributes = {}, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// Replacing equal children would repeat them to a screen reader, and drop the focus.
export function fill(id, children) {
  const parent = byId(id);
  const same = children.length === parent.children.length && children.every((child, i) => child.isEqualNode(parent.children[i]));
  if (!same) parent.replaceChildren(...children);
}

// As many decimals as show a fiftieth of the values' range, with three to six digits in all.
export function formatter(values) {
  const known = values.filter((value) => value !== null);
  const [low, high] = known.reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], [Infinity, -Infinity]);
  const size = known.length && Math.max(-low, high) || 1, range = high - low > 1e-6 * size ? high - low : size / 10;
  const usual = known.map(Math.abs).sort((a, b) => a - b)[known.length >> 1] || size;
  const wanted = Math.max(Math.ceil(1.7 - Math.log10(range)), 2 - Math.floor(Math.log10(Math.max(usual, size / 20))));
  const decimals = Math.max(0, Math.min(wanted, 5 - Math.floor(Math.log10(size))));
  return (value) => value === null ? "–"
    : decimals > 8 || Math.abs(value) > 1e12 ? value.toPrecision(4) : value.toFixed(decimals);
}

export function length(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

export const ago = (seconds) => seconds === null ? "never" : seconds < 1 ? "now" : `${length(seconds)} ago`;

// The emulator's times are shown in UTC, as its file has them.
export function clock(seconds, inUtc, parts = { dateStyle: "medium", timeStyle: "medium" }) {
  return new Date(1000 * seconds).toLocaleString(undefined, { ...parts, hourCycle: "h23", ...(inUtc ? { timeZone: "UTC" } : {}) });
}
