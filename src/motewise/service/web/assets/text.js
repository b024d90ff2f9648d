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

// An element with children. One with a `key` is the same element at each refresh, wherever it stands.
export function holding(tag, children, className = "", key = null) {
  const node = element(tag, "", className);
  node.append(...children.filter(Boolean));
  if (key !== null) node.dataset.key = JSON.stringify(key);
  return node;
}

// Its `data` say what a press does.
export function button(text, data, label = "") {
  const node = element("button", text, data.act ? "act" : "");
  Object.assign(node.dataset, data, { key: data.act ?? "open" });
  if (label) node.setAttribute("aria-label", label);
  return node;
}

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Changes the page as little as it can. A new element would lose the focus and a press that has begun,
// and a screen reader would repeat it.
function patch(parent, wanted) {
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) (spare.get(keyOf(node)) ?? spare.set(keyOf(node), []).get(keyOf(node))).push(node);
  const nodes = wanted.map((node) => {
    const old = spare.get(keyOf(node))?.pop();
    if (!old || old.isEqualNode(node)) return old ?? node;
    if (!old.attributes) return Object.assign(old, { data: node.data });
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    patch(old, [...node.childNodes]);
    return old;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving an element would drop its focus too, so the others move round it.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// If the focused element is gone, the focus stays in its part of the page.
export function fill(id, children) {
  const parent = typeof id === "string" ? byId(id) : id, hadFocus = parent.contains(document.activeElement);
  patch(parent, children);
  if (hadFocus && !parent.contains(document.activeElement)) parent.closest("[tabindex]")?.focus({ preventScroll: true });
}

// A reading is shown as it came: rounding could bring it inside its limit.
export const exact = (value) => value === null ? "–" : String(Number(value.toPrecision(7)));
export const sentence = (text) => /^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;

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

export const moment = (seconds, inUtc) => clock(seconds, inUtc, {
  year: Math.abs(Date.now() / 1000 - seconds) > 180 * 86400 ? "numeric" : undefined,
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit",
});
