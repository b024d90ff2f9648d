{% set measured = plan.air.network.links is not none %}
// An ADR plug-in for ChirpStack 4, made by Motewise for {{ plan.air.network.radio.region }}.
// It gives devices as sold the settings that miss the fewest alarm messages:
// {{ plan.schemes.settings["lorawan-tuned"] }}.
//
// List this file under `adr_plugins` in chirpstack.toml, restart, and choose the algorithm in the
// device profiles. A device is found by its EUI, or else by its variable `motewise_id`.
{% if rows[0].confirmed %}
// No server can switch on confirmed uplinks. Set that in the devices themselves.
{% endif %}

// A device's fastest data rate, and its NbTrans.
const DEVICES = new Map([
{% for row in rows %}
{% for name in [row.id, plan.survey and plan.survey.identities.get(row.id)] | select | unique %}
  [{{ (name | lower if name | length == 16 and name | int(-1, 16) >= 0 else name) | tojson }}, [{{ row.data_rate if measured else row.fastest_rate }}, {{ row.nb_trans }}]],
{% endfor %}
{% endfor %}
]);

// A device is slowed further if its recent frames have less margin than this.
const MARGIN_DB = {{ 3 if measured else plan.air.network.radio.margin_db }};
const DB_A_RATE = 2.5;
const SLOWEST_RATE = {{ plan.air.phy.region.data_rates[plan.air.phy.spreading_factors | length - 1] }};

export function name() {
  return "Motewise alarm bursts";
}

export function id() {
  return "motewise_alarm_bursts";
}

export function handle(req) {
  const variable = String((req.deviceVariables || {}).motewise_id);
  const planned = DEVICES.get(req.devEui) || DEVICES.get(variable) || DEVICES.get(variable.toLowerCase());
  const history = req.uplinkHistory || [];
  if (!req.adr || !planned || !history.length) {
    return { dr: req.dr, txPowerIndex: req.txPowerIndex, nbTrans: req.nbTrans };
  }
  // Each step of the power index is 2 dB less, and the plan has every device at full power.
  const snr = history.reduce((sum, frame) => sum + frame.maxSnr + 2 * frame.txPowerIndex, 0) / history.length;
  const bearable = req.dr + Math.floor((snr - req.requiredSnrForDr - MARGIN_DB) / DB_A_RATE);
  const dr = Math.max(Math.min(planned[0], bearable, req.maxDr), req.minDr, SLOWEST_RATE);
  return { dr, txPowerIndex: 0, nbTrans: planned[1] };
}
