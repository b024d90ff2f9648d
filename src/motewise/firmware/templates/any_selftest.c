/* Python's decisions, device by device, for the C to repeat. */
#include "{{ name }}.h"

typedef struct {
    uint32_t index, slot, pilot, pattern, ack;
{% if learns %}
    uint32_t state_crc;
{% elif kind == "planned" %}
    uint32_t next_slot, next_pattern;
{% endif %}
} vector_t;

static const vector_t vectors[{{ NAME }}_VECTORS] = {{ vectors | array }};
{% if listens %}

static const float contexts[{{ NAME }}_VECTORS][2 * {{ NAME }}_CHANNELS] = {{ contexts | array }};
{% endif %}

uint32_t {{ name }}_selftest(void)
{
    {{ name }}_device device;
{% if learns %}
    uint8_t saved[{{ NAME }}_STATE_BYTES] = {0};
{% endif %}
    uint32_t failures = 0;
    {{ name }}_init(&device, {{ NAME }}_DEVICES);
    for (uint32_t at = 0; at < {{ NAME }}_VECTORS; at++) {
        const vector_t *vector = &vectors[at];
        int good = 1;
{% if learns %}
        const int first = device.index != vector->index;
        if (vector->slot == 0) { /* a reboot before every alarm */
            good = {{ name }}_init(&device, vector->index);
            if (!first) {
                good &= {{ name }}_restore(&device, saved);
            } else if (vector->index % {{ untrained_every }}u != 1u) { /* the others test the untrained start */
                good &= {{ name }}_restore(&device, {{ name }}_trained[vector->index]);
            }
        }
{% else %}
        good &= {{ name }}_init(&device, vector->index);
{% endif %}
        const uint16_t pattern = {{ name }}_act(&device, vector->slot, {{ "contexts[at]" if listens else "0" }});
        good &= pattern == vector->pattern && {{ name }}_pilot(&device) == vector->pilot;
        {{ name }}_learn(&device, vector->slot, pattern, (int)vector->ack);
{% if learns %}
        {{ name }}_save(&device, saved);
        for (unsigned byte = 0; byte < 4; byte++) {
            good &= saved[sizeof saved - 4 + byte] == (uint8_t)(vector->state_crc >> 8 * byte);
        }
{% elif kind == "planned" %}
        uint32_t slot = vector->slot;
        const uint16_t next = {{ name }}_next(&device, &slot);
        good &= next == vector->next_pattern && (!next || slot == vector->next_slot);
{% endif %}
        failures += !good;
    }
    return failures;
}
