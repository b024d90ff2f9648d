import { openAct } from "./acting.js";
import { actLine, actButtons, drawAttention, drawPast, eventLine, KINDS, summary } from "./events.js";
import { drawMaps } from "./map.js";
import { ago, button, byId, clock, count, element, exact, fill, formatter, holding, length, moment, plural, sentence, show, withUnit } from "./text.js";
import { drawChart, sparkline } from "./trend.js";

const REFRESH_MS = 500, SLOWEST_REFRESH_MS = 5000, HEALTH_TIMEOUT_MS = 2500, STATE_TIMEOUT_MS = 15000;
const STATES = { ...KINDS, outside: ["outside", "bad"], inside: ["inside", "good"], read: ["read", "good"], polled: ["polled", ""] };
const FEW_SENSORS = 30;
const PASSING = ["inside", "read", "polled"];

const choices = { quantity: "", floor: "", find: "", sensor: "", period: "" };
let state = null, mapText = "", stateAt = 0, stateFailed = false, asked = 0, isOpening = false;
let health = null, healthAt = 0, healthFailed = false;

const isOld = () => healthFailed || stateFailed || health?.current === false;

// Ages go on growing here while the service says nothing.
function age(time) {
  const seconds = time === null ? null : Math.max(0, state.now - time), since = (performance.now() - stateAt) / 1000;
  if (seconds === null || !isOld()) return ago(seconds);
  return state.emulated || seconds + since < 1 ? "not lately" : ago(seconds + since);
}

// Nothing that is old is shown as inside its limits, and good news never stands beside bad.
function pills({ id, states }) {
  const shown = states.filter((name, i) => !PASSING.includes(name) || !(isOld() || i)).map((name) => STATES[name] ?? [name, "warn"]);
  return [isOld() && ["old", ""], ...shown, Object.hasOwn(state.mutes, id) && ["muted", ""]].filter(Boolean).map(([text, kind]) => element("span", text, `pill ${kind}`));
}

function drawStatus() {
  const silence = healthAt ? ` for ${length((performance.now() - healthAt) / 1000)}` : "";
  const problems = healthFailed ? ["the service does not answer, so all that is shown is old"]
    : [...health?.problems ?? [], ...(stateFailed ? ["the service sends no estimates, so those shown are old"] : [])];
  // A sensor is outside during its delay, and unknown before its first reading, with no event yet.
  const kinds = state?.kinds ?? {}, { outside, unknown } = state?.watched ?? {}, found = summary(kinds);
  const pending = [outside && !kinds.alert && `${count(outside)} outside`, unknown && !kinds.unknown && `${count(unknown)} not read yet`].filter(Boolean);
  found.push(...pending);
  const mode = (state?.listening ? "Listening" : "Live") + (state?.emulated ? ", emulated" : "");
  const [label, kind] = healthFailed ? [`No answer${silence}: old data`, "bad"]
    : !state?.table && health?.causes.every((cause) => cause === "starting") ? ["Starting", "warn"]
    : isOld() ? [state?.table ? "Not live: old data" : "Not live", "bad"]
    : problems.length ? [["Not running normally", ...found].join(" · "), "bad"]
    : !health ? ["Connecting", ""]
    : [[mode, ...found].join(" · "), kinds.alert || kinds.unknown ? "bad" : found.length ? "warn" : "good"];
  show("status", label);
  byId("status").className = `pill ${kind}`;
  document.title = `${kind === "bad" ? "(!) " : ""}Motewise live`;
  document.body.classList.toggle("old", isOld());
  fill("problems", problems.map((problem) => element("li", sentence(problem), "bad")));
  fill("notices", (health?.notices ?? []).map((notice) => element("li", sentence(notice))));
  byId("calm").hidden = !health || !state?.table || problems.length > 0 || found.length > 0;
  fill("pending", [
    outside && !kinds.alert && `Outside a limit, but not yet for long enough to raise an alert: ${plural(outside, "sensor")}`,
    unknown && !kinds.unknown && `Not read yet, so not known to be inside a limit: ${plural(unknown, "sensor")}`,
  ].filter(Boolean).map((text) => element("li", text, "warn")));
  byId("calm").className = state?.watched?.inside ? "good" : "";
  show("calm", state?.watched?.inside ? "Nothing. Every sensor that has a limit is inside it, and none has a fault." : "No sensor has a fault. None has a limit, so no alert can be raised.");
}

function drawEvents() {
  drawAttention(state);
  drawPast(state);
  const counts = Object.entries(state.counts).filter(([, number]) => number);
  show("counts", "Messages since the start: " + (counts.map(([name, number]) => `${count(number)} ${name.replace("_", " ")}`).join(" · ") || "none"));
}

function drawChoice(id, options, chosen) {
  byId(`${id}-choice`).hidden = options.length < 2;
  fill(id, options.map(([value, text]) => Object.assign(element("option", text), { value })));
  if (byId(id).value !== chosen && document.activeElement !== byId(id)) byId(id).value = chosen;
}

function limitsText({ limits: [low, high] }, unit) {
  if (low === null && high === null) return "";
  return withUnit(low === null ? `up to ${exact(high)}` : high === null ? `from ${exact(low)}` : `${exact(low)} to ${exact(high)}`, unit);
}

// A fresh reading needs no estimate. Beside a watched sensor's, one stands only as a warning.
function estimateText({ estimate: [mean, low, high], state, states }) {
  const format = (value) => value.toFixed(Math.max(0, Math.min(12, 1 - Math.floor(Math.log10(high - low || Math.abs(mean) / 100 || 1)))));
  return mean === null || (state ? !states.includes("warning") : states.includes("read")) ? "" : `estimate ${format(mean)}${low === high ? "" : ` (${format(low)} to ${format(high)})`}`;
}

function tableRow(row) {
  const [quantity, unit] = state.quantities[row.at], about = [row.label !== row.id && row.id, row.zone, choices.find && quantity].filter(Boolean).join(" · ");
  const line = holding("tr", [
    holding("td", [button(row.label, { id: row.id, quantity }), element("small", about)]),
    holding("td", pills(row)),
    holding("td", [element("span", withUnit(exact(row.reading), unit)), element("small", estimateText(row))], row.state),
    element("td", age(row.time)),
    holding("td", [limitsText(row, unit), element("small", row.delay ? `after ${length(row.delay)}` : "")]),
    holding("td", [sparkline(row, state.now)]),
  ], row.id === state.marked ? "marked" : "", [row.id, quantity]);
  Object.assign(line.dataset, { id: row.id, quantity });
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

function drawDetail(detail, label, unit) {
  const dialog = byId("detail");
  if (detail?.id !== choices.sensor) return;
  if (isOpening) dialog.showModal();
  isOpening = false;
  const [deadband, heartbeat] = detail.rule, limits = limitsText(detail, unit), estimate = estimateText(detail);
  show("detail-title", detail.zone ? `${detail.label} (${detail.zone})` : detail.label);
  fill("detail-state", [
    element("b", detail.reading === null ? "No reading yet" : withUnit(exact(detail.reading), unit)),
    element("span", `${detail.reading === null ? "" : `, read ${age(detail.time)}`}${estimate && `; ${estimate}`} `), ...pills(detail),
  ]);
  const isWaiting = detail.events.some((event) => event.is_waiting);
  fill("detail-acts", [...actButtons(detail.id, detail.label, isWaiting), button("Set limits", { act: "limit", who: detail.id, name: detail.label })]);
  show("detail-note", [
    limits ? `Its limits: ${limits}.` : "It has no limit.",
    limits && detail.delay && `An alert begins after ${length(detail.delay)} outside.`,
    limits && detail.silence && `It is unknown after ${length(detail.silence)} without a reading.`,
    Object.hasOwn(state.mutes, detail.id) && `It is muted until ${moment(state.mutes[detail.id])}.`,
    deadband !== null && `It reports when it moves by ${withUnit(String(deadband), unit)}.`,
    heartbeat !== null && `It reports at least every ${length(heartbeat)}.`,
  ].filter(Boolean).join(" "));
  byId("limit-key").hidden = !limits;
  byId("estimate-key").hidden = !detail.trend.length;
  drawChart(detail, label, state.now, state.emulated);
  fill("detail-events", detail.events.length ? detail.events.map((event) => eventLine(event, state)) : [element("li", "None.")]);
  fill("detail-log", detail.acts.length ? detail.acts.map(actLine) : [element("li", "Nothing.")]);
}

function draw() {
  drawStatus();
  if (!state) return;
  drawEvents();
  for (const id of ["choices", "sensors", "figures"]) byId(id).hidden = !state.table;
  if (!state.table) return;
  byId("figures").hidden = !(state.budget || state.listening || state.map); // they speak of polls and estimates
  const labels = state.quantities.map(([name, unit]) => [name, unit ? `${name} (${unit})` : name]);
  const unit = state.quantities[state.quantity][1];
  show("time", clock(state.now, state.emulated));
  show("shown", `(${choices.find ? "found in all quantities" : labels[state.quantity][0]}; ${state.table.length < state.matches ? `the first ${state.table.length} of ` : ""}${count(state.matches)})`);
  document.body.classList.toggle("watching", state.read[1] <= FEW_SENSORS && Object.keys(state.watched).length > 0);
  fill("rows", state.table.map(tableRow));
  drawFigures(state, unit);
  drawDetail(state.detail, labels[state.quantity][1], unit);
  drawChoice("quantity", labels, labels[state.quantity][0]);
  drawChoice("floor", state.floors.map((floor) => [floor, floor]), state.floor);
  const before = mapText;
  mapText = JSON.stringify([state.map, state.dots, state.marked, state.quantity]);
  if (mapText !== before) drawMaps(state, formatter(state.dots.estimate.map(([mean]) => mean)));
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
  if (isOld() || wasOld) draw(); else drawStatus();
}

async function load() {
  const number = ++asked;
  let text = null;
  try {
    const response = await fetch(`state.json?${new URLSearchParams(choices)}`, { signal: AbortSignal.timeout(STATE_TIMEOUT_MS) });
    if (response.ok) text = await response.text();
  } catch { /* shown as old */ }
  if (number !== asked) return;
  stateFailed = text === null;
  if (!stateFailed) [state, stateAt] = [JSON.parse(text), performance.now()];
  draw();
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
  document.body.classList.toggle("finding", choices.find !== "");
  load();
}

byId("quantity").onchange = ({ target }) => choose({ quantity: target.value });
byId("floor").onchange = ({ target }) => choose({ floor: target.value, find: byId("find").value = "" });
byId("period").onchange = ({ target }) => choose({ period: target.value });
byId("detail").onclose = () => choose({ sensor: "" });
byId("find").oninput = ({ target }) => {
  choose({ find: target.value.trim() });
  byId("choices").scrollIntoView();
};
document.addEventListener("click", ({ target }) => {
  const data = target.closest("[data-act], [data-id]")?.dataset;
  if (data?.act) openAct(data, state, load);
  else if (data) {
    isOpening = true;
    choose({ sensor: data.id, quantity: data.quantity || choices.quantity });
  }
});
watchHealth();
watchState();
