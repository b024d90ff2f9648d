{% extends "fixed.c" %}
{% block tables %}
#define MIXER UINT32_C({{ backoff.MIXER }})

/* A cell is slot * CHANNELS + channel. Each device has the gaps between its cells, 7 bits to a
 * byte, lowest first; the top bit says that another byte follows. */
static const uint8_t gaps[] = {{ gaps | array }};

static const {{ "uint16_t" if starts[-1] < 2**16 else "uint32_t" }} starts[{{ NAME }}_DEVICES + 1] = {{ starts | array }};

/* The device's first try from `*slot` on, after skipping `skipped` of them; 0 if there is none. */
static uint16_t planned_try(uint32_t index, uint32_t *slot, uint32_t skipped)
{
    uint32_t cell = 0, shift = 0;
    uint16_t pattern = 0;
    for (uint32_t at = starts[index]; at < starts[index + 1]; at++) {
        cell += (uint32_t)(gaps[at] & 127u) << shift;
        shift = gaps[at] & 128u ? shift + 7 : 0;
        if (shift || cell / {{ NAME }}_CHANNELS < *slot) continue;
        if (pattern && cell / {{ NAME }}_CHANNELS > *slot) {
            if (!skipped--) break;
            pattern = 0;
        }
        *slot = cell / {{ NAME }}_CHANNELS;
        pattern |= (uint16_t)(1u << cell % {{ NAME }}_CHANNELS);
    }
    return pattern;
}

static uint32_t pause_of(uint32_t index, uint32_t turn)
{
    uint32_t bits = (index + 1) * MIXER + turn;
    bits = (bits ^ bits >> 16) * MIXER;
    bits = (bits ^ bits >> 16) * MIXER;
    return bits ^ bits >> 16;
}

uint16_t {{ name }}_next(const {{ name }}_device *device, uint32_t *slot)
{
    const uint32_t index = device->index;
    uint32_t start = {{ NAME }}_SLOTS, window = {{ backoff.FIRST_WINDOW }}u, turn = 0, tries = 0, at = 0;
    if (index >= {{ NAME }}_DEVICES || *slot >> 31) return 0;
    const uint16_t pattern = planned_try(index, slot, 0);
    if (pattern) return pattern;

    /* After the plan: one try in each window, on the channels of the planned tries in turn. */
    for (; planned_try(index, &at, 0); at++) tries++;
    if (!tries) return 0;
    for (; start + pause_of(index, turn) % window < *slot; turn++) {
        start += window;
        if (window < UINT32_C({{ backoff.LAST_WINDOW }})) window *= 2;
    }
    *slot = start + pause_of(index, turn) % window;
    at = 0;
    return planned_try(index, &at, turn % tries);
}
{% endblock %}
{% block act %}
    uint32_t due = slot;
    const uint16_t pattern = planned_try(index, &due, 0);
    (void)context;
    return due == slot ? pattern : 0;
{% endblock %}
