import { byId, clock, fill, shape } from "./text.js";

const MARGIN = { left: 52, right: 12, top: 24, bottom: 26 }, HEIGHT = 280, SPARK_ROUNDS = 48, MISSED_READINGS = 3;
const TIME_STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

// A path through the points, broken where one is null.
const line = (points) => points.map((point, i) => point ? (points[i - 1] ? "L" : "M") + point : "").join("");

const dots = (points) => points.map((point) => point ? `M${point}h0` : "").join("");
const median = (values) => values.toSorted((a, b) => a - b)[(values.length - 1) >> 1];

// The times that nobody saw: from the end of a reading's `silence` to the next one, and those that the service recorded.
// `columns` have a first and a last time.
function gapsOf(columns, silence, now, unseen = []) {
  const steps = columns.slice(1).map(([first], i) => first - columns[i][1]);
  const stands = silence ?? (steps.length ? MISSED_READINGS * median(steps) : Infinity);
  const silent = columns.map(([, last], i) => [last + stands, columns[i + 1]?.[0] ?? now]);
  return [...silent, ...unseen.map(([began, ended]) => [began, ended ?? now])].filter(([start, end]) => start < end);
}

// A line joins two readings only if no gap lies between them.
function joined(columns, gaps, x, y) {
  return columns.map(([first, last, least, most], i) => {
    const isJoined = i && !gaps.some(([start, end]) => start < first && end > columns[i - 1][1]);
    const [from, to] = i && columns[i - 1][3] > most ? [most, least] : [least, most];
    return `${isJoined ? "L" : "M"}${x(first)} ${y(from)}L${x(last)} ${y(to)}`;
  }).join("");
}

function shades(gaps, x, y, height) {
  return gaps.map(([start, end]) => shape("rect", { class: "gap", x: x(start), width: Math.max(1, x(end) - x(start)), y, height }));
}

// A watched sensor shows its latest readings and its limits. Any other shows its estimates in the latest rounds.
export function sparkline({ state, trend: rounds, readings, silence, limits }, now) {
  const svg = shape("svg", { viewBox: "0 0 260 28", "aria-hidden": true });
  const trend = rounds.map(([mean]) => mean), sides = limits.filter((limit) => limit !== null);
  const known = state ? [...readings.map(([, value]) => value), ...sides] : trend.filter((value) => value !== null);
  const low = Math.min(...known), range = Math.max(...known) - low, y = (value) => range ? 25 - 22 * (value - low) / range : 14;
  if (!state) {
    const points = trend.map((value, i) => value === null ? null : `${257 - (trend.length - 1 - i) * 254 / SPARK_ROUNDS} ${y(value)}`);
    svg.append(shape("path", { class: "estimate", d: line(points) }), shape("path", { class: "dots", d: dots(points.map((point, i) => rounds[i][3] && point)) }));
  } else if (readings.length) {
    const columns = readings.map(([time, value]) => [time, time, value, value]), gaps = gapsOf(columns, silence, now);
    const first = readings[0][0], x = (time) => 3 + 254 * (time - first) / Math.max(1, now - first, readings.at(-1)[0] - first);
    svg.append(
      ...shades(gaps, x, 0, 28),
      ...sides.map((limit) => shape("line", { class: "limit", x1: 0, x2: 260, y1: y(limit), y2: y(limit) })),
      shape("path", { class: "line", d: joined(columns, gaps, x, y) }),
      shape("path", { class: "dots", d: dots(readings.map(([time, value]) => `${x(time)} ${y(value)}`)) }),
    );
  }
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
  const least = (last - first) / Math.max(4, width / 110);
  const step = TIME_STEPS.find((seconds) => seconds >= least) ?? 86400 * roundStep(least / 86400);
  const parts = step >= 86400 ? { month: "short", day: "numeric" } : { timeStyle: step < 60 ? "medium" : "short" };
  const zone = inUtc ? 0 : -60 * new Date(1000 * last).getTimezoneOffset(), bottom = HEIGHT - MARGIN.bottom;
  return ticks(first + zone, last + zone, step).map((time) => time - zone).flatMap((time) => [
    shape("line", { class: "grid", x1: x(time), x2: x(time), y1: MARGIN.top, y2: bottom }),
    shape("text", { class: "time", x: Math.min(x(time), width - 28), y: bottom + 15 }, clock(time, inUtc, parts)),
  ]);
}

// What the axis must hold. A few very wide intervals, as at a cold start, run off it instead.
function span(rounds, { readings, limits }) {
  const known = rounds.filter((round) => round.every((part) => part !== null));
  const values = [
    ...readings.flatMap((column) => column.slice(2)),
    ...known.map(([mean]) => mean), ...limits.filter((limit) => limit !== null),
  ];
  const reach = Math.max(Math.max(...values) - Math.min(...values), median(known.map(([, low, high]) => high - low)));
  return [...values, ...known.flatMap(([mean, low, high]) => [Math.max(low, mean - reach), Math.min(high, mean + reach)])];
}

export function drawChart(detail, label, now, inUtc) {
  const { times, trend: rounds, readings, limits } = detail, svg = byId("chart"), width = svg.getBoundingClientRect().width || 320;
  const values = span(rounds, detail);
  svg.setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
  if (!values.length || !(times.length || readings.length)) return fill(svg, [shape("text", { class: "time", x: width / 2, y: HEIGHT / 2 }, "No reading has come yet.")]);
  const least = Math.min(...values), most = Math.max(...values), pad = 0.08 * (most - least) || 0.02 * Math.abs(most) || 1;
  const [low, high] = [least - pad, most + pad], last = Math.max(now, readings.at(-1)?.[1] ?? now);
  const first = Math.min(times[0] ?? last, readings[0]?.[0] ?? last, last - 1), inner = HEIGHT - MARGIN.top - MARGIN.bottom;
  const x = (time) => MARGIN.left + Math.max(0, time - first) / (last - first) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => MARGIN.top + (high - Math.min(high, Math.max(low, value))) / (high - low) * inner;
  // Rounds that the service missed have no estimate, and the line breaks there.
  const step = median(times.slice(1).map((time, i) => time - times[i]));
  const at = (part) => rounds.flatMap((round, i) => [
    ...times[i] - times[i - 1] > 1.5 * step ? [null] : [], round[part] === null ? null : `${x(times[i])} ${y(round[part])}`,
  ]);
  const [means, lows, highs] = [0, 1, 2].map(at), gaps = gapsOf(readings, detail.silence, now, detail.unseen).filter(([, end]) => end > first);
  const band = lows.map((point, i) => point && highs[i] && lows[i + 1] && highs[i + 1] ? `M${point}L${highs[i]}L${highs[i + 1]}L${lows[i + 1]}Z` : "");
  const isOutside = (value) => value < (limits[0] ?? -Infinity) || value > (limits[1] ?? Infinity), r = readings.length > width / 8 ? 1.5 : 2.6;
  fill(svg, [
    shape("text", { class: "unit", x: 0, y: 8 }, label),
    ...shades(gaps, x, MARGIN.top, inner),
    ...valueAxis(low, high, y, width),
    ...timeAxis(first, last, x, width, inUtc),
    shape("path", { class: "band", d: band.join("") }),
    ...limits.filter((limit) => limit !== null).map((limit) => shape("line", { class: "limit", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(limit), y2: y(limit) })),
    shape("path", { class: "estimate", d: line(means) }),
    shape("path", { class: "line", d: rounds.length ? "" : joined(readings, gaps, x, y) }),
    ...readings.flatMap(([, time, ...ends]) => [...new Set(ends)].map((value) => shape("circle", { cx: x(time), cy: y(value), r, class: isOutside(value) ? "outside" : "" }))),
  ]);
}
