{% autoescape false %}
#!/bin/sh
# Settings for The Things Stack, made by Motewise for {{ plan.air.network.radio.region }}.
# They give devices as sold the settings that miss the fewest alarm messages:
# {{ plan.schemes.settings["lorawan-tuned"] }}.
#
# Log in with ttn-lw-cli, and run this with the id of the application.
# Each device's id must be its device id there.
{% if rows[0].confirmed %}
# No server can switch on confirmed uplinks. Set that in the devices themselves.
{% endif %}
set -eu
application=${1:?give the id of the application}

# The device, its data rate, and its NbTrans.
apply() {
    ttn-lw-cli end-devices set --application-id "$application" --device-id "$1" \
{% if plan.air.network.links is not none %}
        --mac-settings.adr.mode.static \
        --mac-settings.adr.mode.static.data-rate-index "$2" \
        --mac-settings.adr.mode.static.tx-power-index 0 \
        --mac-settings.adr.mode.static.nb-trans "$3"
{% else %}
        --mac-settings.adr.mode.dynamic \
        --mac-settings.adr.mode.dynamic.max-data-rate-index "$2" \
        --mac-settings.adr.mode.dynamic.min-nb-trans "$3"
    # The links were not measured, so ADR stays free to choose a slower rate.
{% endif %}
}

{% for row in rows %}
apply {{ row.word }} {{ row.data_rate if plan.air.network.links is not none else row.fastest_rate }} {{ row.nb_trans }}
{% endfor %}
{% endautoescape %}
