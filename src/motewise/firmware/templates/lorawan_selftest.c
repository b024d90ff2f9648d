/* Python's frames, for the C to repeat: device, number, delay, spreading factor and channel. */
#include "{{ name }}.h"

static const uint32_t vectors[{{ NAME }}_VECTORS][5] = {{ vectors | array }};

uint32_t {{ name }}_selftest(void)
{
    uint32_t failures = 0;
    for (uint32_t at = 0; at < {{ NAME }}_VECTORS; at++) {
        const uint32_t *row = vectors[at];
        const {{ name }}_frame *frame = {{ name }}_next(row[0], row[1]);
        failures += !frame || frame->delay_ms != row[2] || frame->spreading_factor != row[3] || frame->channel != row[4];
    }
    return failures;
}
