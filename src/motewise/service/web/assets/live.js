import { drawMaps } from "./map.js";
import { ago, byId, clock, count, element, fill, formatter, length, plural, show, withUnit } from "./text.js";
import { drawChart, sparkline } from "./trend.js";

const REFRESH_MS = 500, SLOWEST_REFRESH_MS = 5000, HEALTH_TIMEOUT_MS = 2500, STATE_TIMEOUT_MS = 15000;
const STATES = {
  alert: ["alert", "bad"], silent: ["silent", "warn"], stuck: ["stuck", "warn"], wild: ["unlike others", "warn"],
  error_code: ["error code", "warn"], drift: ["drifting", "warn"], read: ["read", "good"], polled: ["polled", ""],
};
const MORE = {
  alert: "outside a limit", silent: "silent", stuck: "stuck", wild: "unlike their neighbours",
  error_code: "sending error codes", drift: "drifting",
};

const choices = { quantity: "", floor: "", find: "", sensor: "" };
let state = null, stateText = "", stateAt = 0, stateFailed = false, asked = 0;
let health = null, healthAt = 0, healthFailed = false;

const isOld = () => healthFailed || stateFailed || health?.current === false;
const sentence = (text) => /^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text;
const moment = (seconds, inUtc) => clock(seconds, inUtc, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" });

// Ages go on growing here while the service says nothing.
function age(seconds) {
  const since = (performance.now() - stateAt) / 1000;
  if (seconds === null || !isOld()) return ago(seconds);
  return state.emulated || seconds + since < 1 ? "not lately" : ago(seconds + since);
}

function pills({ states }) {
  const shown = isOld() ? states.filter((name) => name !== "read" && name !== "polled") : states;
  return [...(isOld() ? [["old", ""]] : []), ...shown.map((name) => STATES[name])].map(([text, kind]) => element("span", text, `pill ${kind}`));
}

function eventLine(event, className) {
  const aboutSensor = event.kind in STATES, inUtc = aboutSensor && state.emulated;
  const line = element("li", "", className), text = element(aboutSensor ? "button" : "span", aboutSensor ? event.text : sentence(event.text));
  if (aboutSensor) Object.assign(text.dataset, { id: event.id, quantity: event.quantity });
  const began = moment(event.began, inUtc), lasted = event.ended - event.began;
  line.append(text, element("small", event.ended === null ? `since ${began}` : lasted ? `${began}, over after ${length(lasted)}` : began));
  return line;
}

function drawStatus() {
  const silence = healthAt ? ` for ${length((performance.now() - healthAt) / 1000)}` : "";
  const problems = healthFailed ? ["the service does not answer, so all that is shown is old"]
    : [...health?.problems ?? [], ...(stateFailed ? ["the service sends no estimates, so those shown are old"] : [])];
  const alerts = state?.kinds.alert ?? 0, faults = Object.values(state?.kinds ?? {}).reduce((a, b) => a + b, 0) - alerts;
  const mode = (state?.listening ? "Listening" : "Live") + (state?.emulated ? ", emulated" : "");
  const found = [alerts && plural(alerts, "alert"), faults && plural(faults, "fault")].filter(Boolean);
  const [label, kind] = healthFailed ? [`No answer${silence}: old data`, "bad"]
    : !state?.table && health?.causes.every((cause) => cause === "starting") ? ["Starting", "warn"]
    : isOld() ? [state?.table ? "Not live: old data" : "Not live", "bad"]
    : problems.length ? ["Not running normally", "bad"]
    : !health ? ["Connecting", ""]
    : [[mode, ...found].join(" · "), alerts ? "bad" : faults ? "warn" : "good"];
  show("status", label);
  byId("status").className = `pill ${kind}`;
  document.title = `${kind === "bad" ? "(!) " : ""}Motewise live`;
  document.body.classList.toggle("old", isOld());
  fill("problems", problems.map((problem) => element("li", sentence(problem), "bad")));
  fill("notices", (health?.notices ?? []).map((notice) => element("li", sentence(notice))));
  byId("calm").hidden = !health || !state?.table || problems.length > 0 || found.length > 0;
}

function drawEvents() {
  const more = Object.entries(state.more).map(([kind, number]) => element("li", `${count(number)} more are ${MORE[kind]}`, STATES[kind][1]));
  fill("troubles", [...state.attention.map((event) => eventLine(event, STATES[event.kind][1])), ...more]);
  fill("events", state.events.length ? state.events.map((event) => eventLine(event, event.ended === null ? STATES[event.kind]?.[1] ?? "bad" : "")) : [element("li", "None yet.")]);
  const counts = Object.entries(state.counts).filter(([, number]) => number);
  show("counts", "Messages since the start: " + (counts.map(([name, number]) => `${count(number)} ${name.replace("_", " ")}`).join(" · ") || "none"));
}

function drawChoice(id, options, chosen) {
  byId(`${id}-choice`).hidden = options.length < 2;
  fill(id, options.map(([value, text]) => Object.assign(element("option", text), { value })));
  byId(id).value = chosen;
}

function tableRow(row, format) {
  const [mean, low, high] = row.estimate;
  const interval = mean === null || low === high ? "" : `${format(low)} to ${format(high)}`;
  const cells = ["", "", format(mean), age(row.age), interval, ""].map((text) => element("td", text));
  cells[0].append(element("button", row.id));
  cells[1].append(...pills(row));
  cells[5].append(sparkline(row));
  const line = element("tr", "", row.id === state.marked ? "marked" : "");
  line.dataset.id = row.id;
  line.append(...cells);
  return line;
}

function drawFigures({ totals, listening, budget, read, waiting, spread, quantity, emulated }, unit) {
  const saved = totals?.saved ?? null, rmse = totals?.rmse[quantity] ?? null;
  const share = Math.round(100 * saved);
  show("saved-title", share < 0 ? `Polling ${listening ? "would add" : "adds"} messages` : listening ? "Polling would save" : "Messages saved");
  show("saved", saved === null ? "–" : share < 0 ? `+${-share}%` : `${share}%`);
  show("saved-note", saved === null ? budget ? "Known after a whole round." : "No sensor is polled."
    : `${count(totals.downlinks)} down and ${count(totals.uplinks)} up, against ${count(totals.baseline)} `
      + `${listening ? "that were sent" : "for polling every sensor"}. ${plural(totals.rounds, "round")} since ${moment(totals.since, emulated)}, `
      + `at up to ${plural(budget, "poll")} a round.${rmse === null ? "" : ` RMS error ${withUnit(String(Number(rmse.toPrecision(3))), unit)}.`}`);
  show("read", isOld() ? "–" : `${count(read[0])} of ${count(read[1])}`);
  show("read-note", listening ? "No polls are sent." : `${plural(waiting, "poll")} outstanding`);
  show("spread", spread === null ? "–" : `±${withUnit(String(Number(spread.toPrecision(2))), unit)}`);
}

function drawDetail(detail, format, label, unit) {
  const dialog = byId("detail");
  if (detail?.id !== choices.sensor) return;
  if (!dialog.open) dialog.showModal();
  const [mean, low, high] = detail.estimate, [deadband, heartbeat] = detail.rule, limited = detail.limits.some((limit) => limit !== null);
  const interval = mean === null || low === high ? "" : ` (${format(low)} to ${format(high)})`;
  show("detail-title", detail.id);
  fill("detail-state", [element("b", withUnit(format(mean), unit)), element("span", `${interval}, heard ${age(detail.age)} `), ...pills(detail)]);
  show("detail-note", [
    limited && `The chance that it is outside its limits is ${Math.round(100 * detail.probability)}%.`,
    deadband !== null && `It reports when it moves by ${withUnit(String(deadband), unit)}.`,
    heartbeat !== null && `It reports at least every ${length(heartbeat)}.`,
  ].filter(Boolean).join(" "));
  byId("limit-key").hidden = !limited;
  drawChart(detail, label, state.emulated);
}

function draw(isNew) {
  drawStatus();
  if (!state) return;
  drawEvents();
  for (const id of ["choices", "sensors", "figures"]) byId(id).hidden = !state.table;
  if (!state.table) return;
  const labels = state.quantities.map(([name, unit]) => [name, unit ? `${name} (${unit})` : name]);
  const unit = state.quantities[state.quantity][1], format = formatter(state.dots.mean);
  show("time", `Round of ${clock(state.time, state.emulated)}`);
  show("estimate-title", unit ? `Estimate (${unit})` : "Estimate");
  show("shown", `(${labels[state.quantity][0]}; ${state.table.length < state.matches ? `the first ${state.table.length} of ` : ""}${count(state.matches)})`);
  fill("rows", state.table.map((row) => tableRow(row, format)));
  drawFigures(state, unit);
  drawDetail(state.detail, format, labels[state.quantity][1], unit);
  if (!isNew) return;
  drawChoice("quantity", labels, labels[state.quantity][0]);
  drawChoice("floor", state.floors.map((floor) => [floor, floor]), state.floor);
  drawMaps(state, format);
}

// Health is asked for by itself, so that a slow map never hides a hang.
async function watchHealth() {
  const wasOld = isOld();
  try {
    health = await (await fetch("healthz", { signal: AbortSignal.timeout(HEALTH_TIMEOUT_MS) })).json();
    [healthAt, healthFailed] = [performance.now(), false];
  } catch {
    healthFailed = true;
  }
  setTimeout(watchHealth, REFRESH_MS);
  if (isOld() || wasOld) draw(false); else drawStatus();
}

async function load() {
  const number = ++asked;
  let text = null;
  try {
    const response = await fetch(`state.json?${new URLSearchParams(choices)}`, { signal: AbortSignal.timeout(STATE_TIMEOUT_MS) });
    if (response.ok) text = await response.text();
  } catch { /* shown as old */ }
  if (number !== asked) return;
  const isNew = text !== null && text !== stateText;
  stateFailed = text === null;
  if (!stateFailed) [state, stateText, stateAt] = [JSON.parse(text), text, performance.now()];
  draw(isNew);
}

async function watchState() {
  const began = performance.now();
  try {
    if (!document.hidden || !state) await load();
  } finally {
    setTimeout(watchState, Math.min(SLOWEST_REFRESH_MS, Math.max(REFRESH_MS, 2 * (performance.now() - began))));
  }
}

function choose(changes) {
  Object.assign(choices, changes);
  load();
}

function openSensor({ target }) {
  const { id, quantity } = target.closest("[data-id]")?.dataset ?? {};
  if (id !== undefined) choose({ sensor: id, quantity: quantity || choices.quantity });
}

byId("quantity").onchange = ({ target }) => choose({ quantity: target.value });
byId("floor").onchange = ({ target }) => choose({ floor: target.value, find: byId("find").value = "" });
byId("find").oninput = ({ target }) => choose({ find: target.value.trim() });
byId("detail").onclose = () => choose({ sensor: "" });
// A row may be redrawn between a press and its release, and the browser then reports no click.
let pressed = null;
document.addEventListener("pointerdown", ({ target }) => { pressed = target; });
document.addEventListener("pointercancel", () => { pressed = null; });
document.addEventListener("pointerup", ({ button }) => { if (pressed && !button) openSensor({ target: pressed }); pressed = null; });
document.addEventListener("click", (event) => { if (!event.detail) openSensor(event); });
watchHealth();
watchState();
