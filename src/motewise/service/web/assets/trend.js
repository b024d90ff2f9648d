import { byId, clock, shape } from "./text.js";

const MARGIN = { left: 52, right: 12, top: 24, bottom: 26 }, HEIGHT = 280, SPARK_ROUNDS = 48;
const TIME_STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

// A path through the points, broken where one is null.
const line = (points) => points.map((point, i) => point ? (points[i - 1] ? "L" : "M") + point : "").join("");

export function sparkline({ trend, read }) {
  const known = trend.filter((value) => value !== null);
  const low = Math.min(...known), range = Math.max(...known) - low;
  const points = trend.map((value, i) => value === null ? null
    : `${257 - (trend.length - 1 - i) * 254 / SPARK_ROUNDS} ${range ? 25 - 22 * (value - low) / range : 14}`);
  const svg = shape("svg", { viewBox: "0 0 260 28" });
  svg.append(
    shape("path", { class: "line", d: line(points) }),
    shape("path", { class: "dots", d: points.map((point, i) => point && read[i] ? `M${point}h0` : "").join("") }),
  );
  return svg;
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function ticks(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.max(0, Math.floor(high / step) - first + 1) }, (_, i) => (first + i) * step);
}

function valueAxis(low, high, y, width) {
  const step = roundStep((high - low) / 6), decimals = Math.min(20, Math.max(0, -Math.floor(Math.log10(step))));
  return ticks(low, high, step).flatMap((value) => [
    shape("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
    shape("text", { class: "value", x: MARGIN.left - 6, y: y(value) }, value.toFixed(decimals)),
  ]);
}

function timeAxis(first, last, x, width, inUtc) {
  const least = (last - first) / Math.max(2, width / 110);
  const step = TIME_STEPS.find((seconds) => seconds >= least) ?? 86400 * roundStep(least / 86400);
  const parts = step >= 86400 ? { month: "short", day: "numeric" } : { timeStyle: step < 60 ? "medium" : "short" };
  const zone = inUtc ? 0 : -60 * new Date(1000 * last).getTimezoneOffset(), bottom = HEIGHT - MARGIN.bottom;
  return ticks(first + zone, last + zone, step).map((time) => time - zone).flatMap((time) => [
    shape("line", { class: "grid", x1: x(time), x2: x(time), y1: MARGIN.top, y2: bottom }),
    shape("text", { class: "time", x: Math.min(x(time), width - 28), y: bottom + 15 }, clock(time, inUtc, parts)),
  ]);
}

// What the axis must hold. A few very wide intervals, as at a cold start, run off it instead.
function span(rounds, limits) {
  const known = rounds.filter((round) => round.every((part) => part !== null));
  const values = [...known.map(([mean]) => mean), ...limits.filter((limit) => limit !== null)];
  const widths = known.map(([, low, high]) => high - low).sort((a, b) => a - b);
  const reach = Math.max(Math.max(...values) - Math.min(...values), widths[(widths.length - 1) >> 1]);
  return [...values, ...known.flatMap(([mean, low, high]) => [Math.max(low, mean - reach), Math.min(high, mean + reach)])];
}

export function drawChart({ times, rounds, limits }, label, inUtc) {
  const svg = byId("chart"), width = svg.getBoundingClientRect().width || 320;
  const values = span(rounds, limits);
  svg.setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
  if (!values.length) return svg.replaceChildren();
  const least = Math.min(...values), most = Math.max(...values), pad = 0.08 * (most - least) || 0.02 * Math.abs(most) || 1;
  const [low, high] = [least - pad, most + pad], last = times.at(-1), first = Math.min(times[0], last - 1);
  const x = (time) => MARGIN.left + (time - first) / (last - first) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => MARGIN.top + (high - Math.min(high, Math.max(low, value))) / (high - low) * (HEIGHT - MARGIN.top - MARGIN.bottom);
  const at = (part) => rounds.map((round, i) => round[part] === null ? null : `${x(times[i])} ${y(round[part])}`);
  const [means, lows, highs] = [0, 1, 2].map(at);
  const band = lows.map((point, i) => point && highs[i] && lows[i + 1] && highs[i + 1] ? `M${point}L${highs[i]}L${highs[i + 1]}L${lows[i + 1]}Z` : "");
  svg.replaceChildren(
    shape("text", { class: "unit", x: 0, y: 8 }, label),
    ...valueAxis(low, high, y, width),
    ...timeAxis(first, last, x, width, inUtc),
    shape("path", { class: "band", d: band.join("") }),
    ...limits.filter((limit) => limit !== null).map((limit) => shape("line", { class: "limit", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(limit), y2: y(limit) })),
    shape("path", { class: "line", d: line(means) }),
    ...rounds.flatMap(([mean, , , read], i) => read && mean !== null ? [shape("circle", { cx: x(times[i]), cy: y(mean), r: 2.6 })] : []),
  );
}
