// The dialog in which an operator acknowledges, mutes or sets limits. The password is kept only while the page is open.
import { byId, sentence, show } from "./text.js";

const TITLES = { acknowledge: "Acknowledge", mute: "Mute", limit: "Set limits" };
const LIMITS = { alert_low: 1, alert_high: 1, alert_delay: 60 };
const CLOSED = "Other computers can reach this page, so acting needs a password. Start the service with MOTEWISE_PAGE_PASSWORD set.";
const ACT_TIMEOUT_MS = 30000, DONE_MS = 10000;

const dialog = byId("act"), form = byId("act-form"), fields = form.elements;
let forgetting = null;

async function send(act) {
  const headers = { "Content-Type": "application/json", "X-Password": encodeURIComponent(fields.password.value) };
  try {
    return await (await fetch("act", { method: "POST", headers, body: JSON.stringify(act), signal: AbortSignal.timeout(ACT_TIMEOUT_MS) })).json();
  } catch {
    return { error: "The service did not answer. Look whether it was done before you try again." };
  }
}

// Only the limits that were changed are sent, so the others go on following the files.
function changedLimits() {
  const changed = Object.entries(LIMITS).filter(([name]) => fields[name].value !== fields[name].defaultValue);
  return Object.fromEntries(changed.map(([name, scale]) => [name, fields[name].value === "" ? null : scale * fields[name].valueAsNumber]));
}

export function openAct({ act, who, name = who }, state, refresh) {
  const [quantity, unit] = state.quantities?.[state.quantity] ?? [];
  for (const each in TITLES) byId(`act-${each}`).disabled = each !== act;
  byId("act-password").disabled = state.acting !== "password";
  show("act-title", act === "limit" ? `Set the ${quantity} limits of ${name}` : `${TITLES[act]} ${name}`);
  show("act-do", TITLES[act]);
  show("act-error", state.acting === "closed" ? CLOSED : "");
  fields.note.value = "";
  fields.for.value = Object.hasOwn(state.mutes, who) ? "0" : "2h";
  if (act === "limit") {
    const values = [...state.detail.limits, state.detail.delay / LIMITS.alert_delay || null];
    Object.keys(LIMITS).forEach((limit, i) => { fields[limit].value = fields[limit].defaultValue = values[i] ?? ""; });
    for (const label of form.querySelectorAll(".unit")) label.textContent = unit && `(${unit})`;
  }
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (act === "limit" && !Object.keys(changedLimits()).length) return show("act-error", "No limit was changed.");
    const more = { mute: { for: fields.for.value }, limit: { quantity, ...changedLimits() } }[act];
    const { done, error } = await send({ act, id: who, by: fields.by.value, note: fields.note.value, ...more });
    if (!done) return show("act-error", sentence(error));
    dialog.close();
    show("done", `${done}.`);
    clearTimeout(forgetting);
    forgetting = setTimeout(() => show("done", ""), DONE_MS);
    refresh();
  };
  // The button may be gone by the time that the dialog gives the focus back.
  const home = document.activeElement.closest("[tabindex]");
  dialog.onclose = () => { if (document.activeElement === document.body) home?.focus({ preventScroll: true }); };
  dialog.showModal();
}

byId("act-cancel").onclick = () => dialog.close();
