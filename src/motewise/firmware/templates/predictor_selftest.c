/* Python's decisions and reports on recorded readings, for the C to repeat. */
#include "{{ name }}.h"

typedef struct {
    uint32_t index, round;
    int32_t reading, sent, value, band, slope_1, slope_2, slope_3, gain;
} vector_t;

static const vector_t vectors[{{ NAME }}_VECTORS] = {{ vectors | array }};

uint32_t {{ name }}_selftest(void)
{
    {{ name }}_device device;
    uint8_t bytes[{{ NAME }}_REPORT_BYTES];
    uint32_t failures = 0;
    for (uint32_t at = 0; at < {{ NAME }}_VECTORS; at++) {
        const vector_t *vector = &vectors[at];
        const uint32_t halves[] = {
            (uint32_t)vector->value, (uint32_t)vector->value >> 16, (uint32_t)vector->band,
            (uint32_t)vector->slope_1, (uint32_t)vector->slope_2, (uint32_t)vector->slope_3,
            (uint32_t)vector->gain,
        };
        if (at == 0 || vector->index != vectors[at - 1].index) {
            {{ name }}_init(&device, {{ name }}_sensors[vector->index]);
        }
        int good = {{ name }}_sample(&device, vector->round, vector->reading) == vector->sent;
        {{ name }}_report(&device, bytes);
        for (unsigned byte = 0; byte < sizeof bytes; byte++) {
            good &= bytes[byte] == (uint8_t)(halves[byte / 2] >> byte % 2 * 8);
        }
        failures += !good;
    }
    return failures;
}
