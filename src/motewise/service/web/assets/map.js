import { byId, count, exact, fill, shape, show, withUnit } from "./text.js";

const BANDS = 20, PIXELS = 640, MOST_DOTS = 3000, LEVELS = 1000;
const FIELD_COLOURS = [[44, 92, 160], [88, 165, 200], [190, 225, 220], [252, 232, 160], [244, 160, 80], [196, 58, 46]];
const SPREAD_COLOURS = [[248, 248, 252], [205, 205, 232], [150, 140, 198], [96, 62, 156]];
const FLAT_LEVEL = 0.4;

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

// The grid's rows run upwards, and a canvas's downwards.
function bilinear({ side }, levels) {
  return (x, y) => {
    const u = x * (side - 1), v = (1 - y) * (side - 1), du = u % 1, dv = v % 1;
    const at = Math.floor(v) * side + Math.floor(u);
    const along = (i) => levels[i] * (1 - du) + levels[i + 1] * du;
    return (along(at) * (1 - dv) + (dv && along(at + side) * dv)) / LEVELS;
  };
}

const colour = ([gravest = "", ...rest]) => gravest === "inside" ? colour(rest)
  : gravest === "outside" ? "alert" : ["alert", "unknown", "read", "polled", ""].includes(gravest) ? gravest : "fault";

function marks({ dots, marked, map: { size: [width, height], places, walls } }, describe) {
  const side = Math.max(width, height), radius = side * Math.min(0.013, 0.16 / Math.sqrt(places.length));
  const lines = walls.map(([x1, y1, x2, y2]) => shape("line", { x1, x2, y1: height - y1, y2: height - y2 }));
  const circles = [], label = [];
  dots.id.forEach((id, i) => {
    const [x, y] = places[i], kind = colour(dots.states[i]), at = { cx: x, cy: height - y };
    if (x === null) return;
    if (id === marked) {
      const left = x > width / 2, gap = 0.04 * side;
      label.push(
        shape("circle", { ...at, r: 0.03 * side, class: "marked" }),
        shape("text", { x: x + (left ? -gap : gap), y: at.cy, "text-anchor": left ? "end" : "start", "font-size": 0.035 * side }, id),
      );
    } else if (places.length > MOST_DOTS && !["alert", "unknown", "fault"].includes(kind)) return;
    const dot = shape("circle", { ...at, r: radius * (kind ? 1 : 0.62), class: kind, "data-id": id, "data-key": id });
    dot.append(shape("title", {}, `${id}: ${describe(dots.reading[i], ["alert", "unknown"].includes(kind) ? null : dots.estimate[i][0])}`));
    circles.push(dot);
  });
  return [...lines, ...circles, ...label];
}

function drawLayer(name, title, stops, state, format, unit) {
  const figure = byId(`${name}-map`), layer = state.map[name], [width, height] = state.map.size;
  figure.hidden = !layer;
  if (!layer) return;
  const [plan, scale] = figure.querySelectorAll("canvas"), overlay = figure.querySelector("svg");
  const [low, high] = [layer.low, layer.high].map((value) => withUnit(format(value), unit));
  const flat = !layer.levels || low === high;
  figure.querySelector("h2").textContent = title;
  plan.parentNode.style.maxWidth = `${30 * width / height}rem`;
  plan.width = PIXELS * width / Math.max(width, height);
  plan.height = PIXELS * height / Math.max(width, height);
  paint(plan, stops, flat ? () => FLAT_LEVEL : bilinear(state.map, layer.levels));
  paint(scale, stops, flat ? () => FLAT_LEVEL : (x) => x);
  scale.parentNode.classList.toggle("flat", flat);
  scale.previousSibling.textContent = flat ? "" : low;
  scale.nextSibling.textContent = flat ? `${high} everywhere` : high;
  overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
  fill(overlay, marks(state, (reading, mean) => `last read ${withUnit(exact(reading), unit)}${mean === null ? "" : `, estimated ${withUnit(format(mean), unit)}`}`));
}

export function drawMaps(state, format) {
  byId("maps").hidden = !state.map?.mean;
  if (!state.map?.mean) return;
  const [name, unit] = state.quantities[state.quantity], where = state.floor === null ? "" : `, floor ${state.floor}`;
  drawLayer("mean", `Estimated ${name}${where}`, FIELD_COLOURS, state, format, unit);
  drawLayer("spread", "Uncertainty (95%, ±)", SPREAD_COLOURS, state, format, unit);
  show("extent", state.map.size.map((side) => count(Number(side.toPrecision(2)))).join(" × ") + " m");
}
