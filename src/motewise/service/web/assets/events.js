// The lists of what is going on, and of what is past.
import { button, byId, count, element, exact, fill, holding, length, moment, plural, sentence, withUnit } from "./text.js";

// A sensor's events: the label, the colour, and the words for several.
export const KINDS = {
  alert: ["alert", "bad", "are outside a limit"], unknown: ["unknown", "bad", "are unknown"],
  warning: ["warning", "warn", "are estimated to be outside a limit"], withdrawn: ["withdrawn", "", ""],
  silent: ["silent", "warn", "are silent"], stuck: ["stuck", "warn", "are stuck"], wild: ["unlike others", "warn", "are unlike their neighbours"],
  error_code: ["error code", "warn", "send error codes"], drift: ["drifting", "warn", "are drifting"], low_battery: ["low battery", "warn", "have a low battery"],
  rule: ["ignores its rule", "warn", "ignore their reporting rule"],
};
const STALEST_PAST_MS = 10000, MOST_ZONES = 30;

let pastAsked = "", pastAt = 0;

export function summary({ alert, unknown, warning, ...rest }) {
  const faults = Object.values(rest).reduce((a, b) => a + b, 0);
  return [alert && plural(alert, "alert"), unknown && `${count(unknown)} unknown`, warning && plural(warning, "estimated warning"), faults && plural(faults, "fault")].filter(Boolean);
}

// `who` is the id that the service takes, and `name` is what a person calls it.
export function actButtons(who, name, isWaiting, suffix = "") {
  return [
    isWaiting && button(`Acknowledge${suffix}`, { act: "acknowledge", who, name }, `Acknowledge ${name}`),
    button(`Mute${suffix}`, { act: "mute", who, name }, `Mute ${name}`),
  ].filter(Boolean);
}

export function eventLine(event, state, buttons = []) {
  const { id, quantity, kind, began, ended } = event, aboutSensor = kind in KINDS, start = moment(began, aboutSensor && state.emulated);
  const unit = state.quantities?.find(([name]) => name === quantity)?.[1];
  const facts = [
    kind === "withdrawn" && "withdrawn",
    ended === null ? `since ${start}` : ended > began ? `${start}, over after ${length(ended - began)}` : start,
    event.worst !== null && `at worst ${withUnit(exact(event.worst), unit)}`,
    event.acknowledged_by && `acknowledged by ${event.acknowledged_by}${event.note ? `: ${event.note}` : ""}`,
    ended === null && aboutSensor && Object.hasOwn(state.mutes, id) && `muted until ${moment(state.mutes[id])}`,
  ];
  const text = aboutSensor ? button(event.text, { id, quantity }) : element("span", sentence(event.text));
  const words = holding("div", [text, element("small", facts.filter(Boolean).join(" · "))]);
  return holding("li", [words, holding("span", buttons)], ended === null ? KINDS[kind]?.[1] ?? "bad" : "", event.key);
}

export function actLine({ time, act, by, note, until, quantity, alert_low, alert_high, alert_delay }) {
  const limits = [alert_low !== null && `low ${alert_low}`, alert_high !== null && `high ${alert_high}`, alert_delay !== null && `delay ${length(alert_delay)}`].filter(Boolean);
  const what = act === "acknowledge" ? "acknowledged it" : act === "mute" ? until > time ? `muted it until ${moment(until)}` : "ended its mute"
    : limits.length ? `set its ${quantity} limits: ${limits.join(", ")}` : `gave its ${quantity} limits back to the files`;
  return holding("li", [holding("div", [element("span", `${by} ${what}`), element("small", [moment(time), note].filter(Boolean).join(" · "))])]);
}

function group({ zone, events, kinds }, state) {
  const areAlarms = zone !== null, total = Object.values(kinds).reduce((a, b) => a + b);
  const title = element("h3", (zone ? `${zone}: ` : "") + summary(kinds).join(", "));
  const together = areAlarms && total > 1 && (zone || state.attention.every((other) => !other.zone));
  const lines = events.map((event) => eventLine(event, state, areAlarms && event.kind !== "warning" ? actButtons(event.id, event.id, !event.acknowledged_by) : []));
  const more = Object.entries(kinds).map(([kind, number]) => [kind, number - events.filter((event) => event.kind === kind).length])
    .filter(([, number]) => number).map(([kind, number]) => element("li", `${count(number)} more ${KINDS[kind]?.[2] ?? ""}`, KINDS[kind]?.[1]));
  const buttons = together ? actButtons(zone || "*", zone || "all sensors", events.some((event) => !event.acknowledged_by), " all") : [];
  return holding("div", [holding("div", [title, holding("span", buttons)], "group"), holding("ul", [...lines, ...more])], "", [zone]);
}

export function drawAttention(state) {
  const { attention, problems, mutes } = state, left = attention.slice(MOST_ZONES).length;
  fill("troubles", [...attention.slice(0, MOST_ZONES).map((each) => group(each, state)), ...left ? [element("p", `${plural(left, "more zone")} need attention. Find a zone to see its sensors.`)] : []]);
  const by = [...new Set(problems.filter(Boolean))].join(", ");
  const facts = [by && `acknowledged by ${by}`, "" in mutes && `muted until ${moment(mutes[""])}`].filter(Boolean).join(" · ");
  fill("problem-acts", problems.length ? [...actButtons("", "the service's problems", problems.includes(null)), element("small", facts)] : []);
}

// The dates are days where the viewer is.
function filter() {
  const values = Object.fromEntries(new FormData(byId("filter")));
  const edge = (day, time) => day && new Date(`${day}T${time}`).toJSON() || "";
  return new URLSearchParams({ ...values, from: edge(values.from, "00:00"), to: edge(values.to, "23:59:59.999") });
}

export async function drawPast(state) {
  byId("filter").oninput = () => drawPast(state);
  const query = filter(), asked = `${query} ${state.revision}`;
  if (asked === pastAsked && performance.now() < pastAt + STALEST_PAST_MS) return;
  [pastAsked, pastAt] = [asked, performance.now()];
  const { events = [], more, error } = await fetch(`events.json?${query}`).then((response) => response.json(), () => ({ error: "The service does not answer." }));
  if (asked !== pastAsked) return;
  const last = error ? sentence(error) : more ? "There are earlier ones. Choose dates to see them." : events.length ? "" : "None.";
  const lines = events.map((event) => eventLine(event, state, event.is_waiting && event.ended !== null ? actButtons(event.id, event.id, true).slice(0, 1) : []));
  fill("events", [...lines, ...last ? [element("li", last)] : []]);
}

byId("filter").onsubmit = (event) => event.preventDefault();
