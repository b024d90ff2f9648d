"use strict";
// Everything from the service goes in as text or as a number, never as markup.

const REFRESH_MS = 500, BANDS = 20, PIXELS = 640, MOST_DOTS = 3000;
const FIELD_COLOURS = [[44, 92, 160], [88, 165, 200], [190, 225, 220], [252, 232, 160], [244, 160, 80], [196, 58, 46]];
const SPREAD_COLOURS = [[248, 248, 252], [205, 205, 232], [150, 140, 198], [96, 62, 156]];
const byId = (id) => document.getElementById(id);
const show = (id, text) => { byId(id).textContent = text; };
const count = (value) => value.toLocaleString("en");

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function shape(tag, attributes = {}) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// As many decimals as show a hundredth of the field's range.
function formatter(map) {
  const range = map ? map.mean.high - map.mean.low || Math.abs(map.mean.high) || 1 : 1;
  const decimals = Math.max(0, Math.ceil(1.7 - Math.log10(range)));
  return (value) => value === null ? "–"
    : decimals > 8 || Math.abs(value) > 1e12 ? value.toPrecision(4) : value.toFixed(decimals);
}

function ago(seconds) {
  if (seconds === null) return "none yet";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) ?? [1, "s"];
  return seconds < 1 ? "now" : `${Math.round(seconds / size)} ${unit} ago`;
}

function palette(stops) {
  return Array.from({ length: BANDS }, (_, band) => {
    const at = (band + 0.5) / BANDS * (stops.length - 1), low = Math.floor(at);
    return [...stops[low].map((part, i) => part + (stops[low + 1][i] - part) * (at - low)), 255];
  });
}

// `level(x, y)` takes shares of the width and height, and gives a share of the colour scale.
function paint(canvas, stops, level) {
  const { width, height } = canvas, colours = palette(stops), image = new ImageData(width, height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const band = Math.min(BANDS - 1, Math.floor(level(x / width, y / height) * BANDS));
      image.data.set(colours[band], 4 * (y * width + x));
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function bilinear({ columns, rows }, levels) {
  return (x, y) => {
    const u = x * (columns - 1), v = y * (rows - 1), du = u % 1, dv = v % 1;
    const at = Math.floor(v) * columns + Math.floor(u);
    const along = (i) => levels[i] * (1 - du) + levels[i + 1] * du;
    return (along(at) * (1 - dv) + along(at + columns) * dv) / 1000;
  };
}

function dots({ sensors, size: [width, height] }, format) {
  const radius = Math.max(width, height) * Math.min(0.011, 0.16 / Math.sqrt(sensors.id.length));
  return sensors.id.flatMap((id, i) => {
    const kind = sensors.flags[i].length ? "flagged" : sensors.fresh[i] ? "fresh" : sensors.waiting[i] ? "waiting" : "";
    if (sensors.id.length > MOST_DOTS && kind !== "flagged") return [];
    const [x, y] = sensors.place[i];
    const dot = shape("circle", { cx: x, cy: height - y, r: radius * (kind ? 1 : 0.62), class: kind });
    dot.appendChild(shape("title")).textContent = `${id}: ${format(sensors.estimate[i][0])}`;
    dot.onpointerdown = () => { byId("find").value = id; };
    return [dot];
  });
}

function drawMap(name, stops, state, format) {
  const figure = byId(`${name}-map`), layer = state.map[name], [width, height] = state.size;
  const [plan, scale] = figure.querySelectorAll("canvas"), overlay = figure.querySelector("svg");
  plan.parentNode.style.maxWidth = `${34 * width / height}rem`;
  plan.width = PIXELS * width / Math.max(width, height);
  plan.height = PIXELS * height / Math.max(width, height);
  paint(plan, stops, bilinear(state.map, layer.levels));
  paint(scale, stops, (x) => x);
  scale.previousSibling.textContent = format(layer.low);
  scale.nextSibling.textContent = format(layer.high);
  overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
  overlay.replaceChildren(...dots(state, format));
}

function sparkline({ trend, read }) {
  const known = trend.filter((value) => value !== null);
  const low = Math.min(...known), range = Math.max(...known) - low;
  const points = trend.map((value, i) => value === null ? null
    : `${257 - (trend.length - 1 - i) * 254 / 48} ${range ? 25 - 22 * (value - low) / range : 14}`);
  const svg = shape("svg", { viewBox: "0 0 260 28" });
  svg.append(
    shape("path", { class: "line", d: points.map((point, i) => point ? (points[i - 1] ? "L" : "M") + point : "").join("") }),
    shape("path", { class: "dots", d: points.map((point, i) => point && read[i] ? `M${point}h0` : "").join("") }),
  );
  return svg;
}

function tableRow(row, sensors, format) {
  const i = row.sensor, [mean, low, high] = sensors.estimate[i];
  const interval = mean === null || low === high ? "" : `${format(low)} to ${format(high)}`;
  const cells = [sensors.id[i], format(mean), interval, "", ago(sensors.age[i]), ""].map((text) => element("td", text));
  cells[3].append(sparkline(row));
  cells[5].append(...sensors.flags[i].map((flag) => element("span", flag, "pill bad")));
  if (sensors.fresh[i]) cells[5].append(element("span", "read", "pill good"));
  else if (sensors.waiting[i]) cells[5].append(element("span", "polled", "pill warn"));
  const line = element("tr");
  line.append(...cells);
  return line;
}

function drawFigures({ sensors, totals, listening }, format) {
  const among = (marks) => marks.filter(Boolean).length;
  show("saved-title", listening ? "Polling would save" : "Polls saved");
  show("saved", totals.saved === null ? "–" : `${Math.round(100 * totals.saved)}%`);
  show("saved-note", totals.saved === null ? "known after the first round"
    : listening ? `at an RMS error of ${Number(totals.rmse.toPrecision(3))}`
    : `${count(totals.polls)} sent instead of ${count(totals.full_polls)}`);
  show("read", `${count(among(sensors.fresh))} of ${count(sensors.id.length)}`);
  show("read-note", listening ? "no polls are sent" : `polls outstanding: ${count(among(sensors.waiting))}`);
  const spreads = sensors.estimate.map(([, low, high]) => (high - low) / 2).filter(Boolean).sort((a, b) => a - b);
  show("spread", spreads.length ? `±${format(spreads[spreads.length >> 1])}` : "–");
  show("flagged", count(among(sensors.flags.map((flags) => flags.length))));
  show("flagged-note", ["silent", "stuck", "wild"]
    .map((flag) => `${among(sensors.flags.map((flags) => flags.includes(flag)))} ${flag}`).join(" · "));
}

function drawStatus(problems, label) {
  show("status", problems.length ? "Not running normally" : label);
  byId("status").className = `pill ${problems.length ? "bad" : "good"}`;
  byId("problems").hidden = !problems.length;
  byId("problems").replaceChildren(...problems.map((problem) => element("li", problem)));
}

function draw(state) {
  drawStatus(state.problems, (state.listening ? "Listening" : "Live") + (state.emulated ? ", emulated" : ""));
  const counts = Object.entries(state.counts).filter(([, number]) => number);
  show("counts", "Messages since the start: " + (counts.map(([name, number]) => `${count(number)} ${name.replace("_", " ")}`).join(" · ") || "none"));
  if (!state.sensors) return;
  const format = formatter(state.map);
  const zone = state.emulated ? { timeZone: "UTC" } : {};
  show("time", `Round of ${new Date(state.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium", ...zone })}`);
  show("field", `Estimated ${state.field}`);
  show("extent", state.size.map((side) => count(Number(side.toPrecision(2)))).join(" × ") + " m");
  drawFigures(state, format);
  byId("maps").hidden = !state.map;
  if (state.map) {
    drawMap("mean", FIELD_COLOURS, state, format);
    drawMap("spread", SPREAD_COLOURS, state, format);
  }
  show("shown", state.table.length < state.matches ? `(the first ${state.table.length} of ${count(state.matches)})` : `(${state.matches})`);
  byId("rows").replaceChildren(...state.table.map((row) => tableRow(row, state.sensors, format)));
}

let drawn = "";
async function refresh() {
  const began = performance.now();
  let text = "";
  try {
    if (document.hidden && drawn) return;
    const response = await fetch(`state.json?find=${encodeURIComponent(byId("find").value)}`, { signal: AbortSignal.timeout(60000) });
    text = response.ok ? await response.text() : "";
    if (!text) throw new Error("no state");
    if (text !== drawn) draw(JSON.parse(text));
    drawn = text;
  } catch (error) {
    if (text) throw error;
    drawStatus(["the service does not answer, so what is shown is old"]);
    drawn = "";
  } finally {
    setTimeout(refresh, Math.min(5000, Math.max(REFRESH_MS, 2 * (performance.now() - began))));
  }
}
refresh();
