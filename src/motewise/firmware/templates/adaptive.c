/* REINFORCE on a softmax over the single channels and silence, in fixed point. */
#include "{{ name }}.h"

#define SILENCE {{ NAME }}_CHANNELS
{% for constant, value in constants.items() %}
#define {{ constant }} UINT32_C({{ value }})
{% endfor %}
#define SEED UINT64_C({{ seed }})
#define STRIDE UINT64_C(0x9E3779B97F4A7C15)
#define CHECKED_BYTES ({{ NAME }}_STATE_BYTES - 4u)

typedef {{ name }}_device device_t;

static uint32_t least(uint32_t one, uint32_t other) { return one < other ? one : other; }

/* SplitMix64 */
static uint64_t scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
    return bits ^ (bits >> 31);
}

static uint32_t maturity_of(const device_t *device, unsigned slot)
{
    return device->ages[slot] * WHOLE / SETTLING_AGE;
}

/* The inverse temperature, which grows with the fourth power of the age. */
static uint32_t gain_at(uint32_t maturity)
{
    const uint32_t square = maturity * maturity / WHOLE;
    return WHOLE + EXTRA_GAIN * (square * square / WHOLE) / WHOLE;
}

/* Fills `weights` with powers of 2, joined by straight lines; returns their sum. */
static uint32_t weigh(const device_t *device, unsigned slot, uint32_t *weights)
{
    const uint32_t gain = gain_at(maturity_of(device, slot));
    uint32_t total = 0;
    for (unsigned option = 0; option <= SILENCE; option++) {
        const uint32_t penalty = least(device->penalties[slot][option] * gain / WHOLE, LARGEST_PENALTY);
        weights[option] = (32u * HALVING - 16u * (penalty % HALVING)) >> (penalty / HALVING);
        total += weights[option];
    }
    /* Given several slots, every device sends at least once. */
    if (slot > 0 && slot == {{ NAME }}_SLOTS - 1u && !device->has_sent) {
        total -= weights[SILENCE];
        weights[SILENCE] = 0;
    }
    return total;
}

int {{ name }}_init(device_t *device, uint32_t index)
{
    const uint32_t best = CHANNEL_LIKING + SILENCE_LIKING - least(CHANNEL_LIKING, SILENCE_LIKING);
    device->index = index;
    device->stream = scramble(SEED + index * STRIDE);
    device->has_sent = 0;
    for (unsigned slot = 0; slot < {{ NAME }}_SLOTS; slot++) {
        const uint32_t own = (index + slot * (index / {{ NAME }}_CHANNELS)) % {{ NAME }}_CHANNELS;
        for (unsigned option = 0; option <= SILENCE; option++) {
            const uint32_t liking = option == SILENCE ? SILENCE_LIKING : option == own ? CHANNEL_LIKING : 0;
            device->penalties[slot][option] = (uint16_t)(best - liking);
        }
        device->ages[slot] = 0;
        device->recent_misses[slot] = device->usual_misses[slot] = FIRST_MISSES;
    }
    return index < {{ NAME }}_DEVICES;
}

uint16_t {{ name }}_pilot(const device_t *device)
{
    (void)device;
    return 0;
}

uint16_t {{ name }}_act(device_t *device, unsigned slot, const float *context)
{
    uint32_t weights[SILENCE + 1];
    (void)context;
    if (device->index >= {{ NAME }}_DEVICES || slot >= {{ NAME }}_SLOTS) return 0;
    if (slot == 0) device->has_sent = 0;
    device->stream += STRIDE;
    uint32_t draw = (uint32_t)((scramble(device->stream) >> 32) * weigh(device, slot, weights) >> 32);
    for (unsigned channel = 0; channel < SILENCE; channel++) {
        if (draw < weights[channel]) return (uint16_t)(1u << channel);
        draw -= weights[channel];
    }
    return 0;
}

static void reinforce(device_t *device, unsigned slot, uint16_t pattern, int ack)
{
    /* Penalties are lifted by this while they change, so that they stay unsigned. */
    const uint32_t lift = UINT32_C(1) << 24;
    uint32_t weights[SILENCE + 1], lowest = UINT32_MAX;
    const uint32_t total = weigh(device, slot, weights), maturity = maturity_of(device, slot);
    const uint32_t baseline = device->recent_misses[slot] / (ALWAYS / CERTAIN);
    unsigned chosen = 0;
    while (chosen < SILENCE && pattern != 1u << chosen) chosen++;
    uint32_t step = (FIRST_STEP * (WHOLE - maturity) + LAST_STEP * maturity) / WHOLE;
    step = step * (ack ? baseline : CERTAIN - baseline) / (weights[chosen] * CERTAIN / total + DAMPING);

    /* From here on, `weights` holds the new penalties. */
    for (unsigned option = 0; option <= SILENCE; option++) {
        const uint32_t chance = weights[option] * CERTAIN / total;
        uint32_t share = option == chosen ? CERTAIN - chance : chance;
        if (option == SILENCE) share = share * SILENCE_STEP / WHOLE;
        const uint32_t change = (step * share + CERTAIN / 2) / CERTAIN;
        uint32_t penalty = device->penalties[slot][option];
        penalty += lift - (penalty * (WHOLE - maturity) * FORGETTING + ALWAYS / 2) / ALWAYS;
        weights[option] = (option == chosen) == (ack != 0) ? penalty - change : penalty + change;
    }
    weights[SILENCE] -= (SILENCE_DRIFT * (WHOLE - maturity) / WHOLE + WHOLE / 2) / WHOLE;
    for (unsigned option = 0; option <= SILENCE; option++) lowest = least(lowest, weights[option]);
    for (unsigned option = 0; option <= SILENCE; option++) {
        const uint32_t largest = LARGEST_PENALTY * WHOLE / gain_at(maturity);
        device->penalties[slot][option] = (uint16_t)least(weights[option] - lowest, largest);
    }
}

static uint32_t averaged(uint32_t mean, int ack, uint32_t span)
{
    return mean + (ack ? 0 : ALWAYS / span) - mean / span;
}

static void track_misses(device_t *device, unsigned slot, int ack)
{
    const uint32_t age = device->ages[slot];
    const uint32_t recent = averaged(device->recent_misses[slot], ack, least(age + 8u, RECENT_ALARMS));
    const uint32_t usual = averaged(device->usual_misses[slot], ack, least(age + 8u, USUAL_ALARMS));
    device->recent_misses[slot] = recent;
    device->usual_misses[slot] = usual;

    /* The world has changed if the recent misses are four standard deviations above the usual. */
    const uint32_t rise = (recent - least(recent, usual)) / CERTAIN, level = usual / CERTAIN;
    const uint32_t variance = (level * (CERTAIN - level) + ALWAYS / 50u) / (2u * RECENT_ALARMS);
    const uint32_t older = least(age + (ack ? 1u : AGE_A_MISS), SETTLING_AGE);
    device->ages[slot] = (uint16_t)(rise * rise > 16u * variance ? 0 : older);
}

void {{ name }}_learn(device_t *device, unsigned slot, uint16_t pattern, int ack)
{
    if (device->index >= {{ NAME }}_DEVICES || slot >= {{ NAME }}_SLOTS) return;
    reinforce(device, slot, pattern, ack);
    track_misses(device, slot, ack);
    if (pattern) device->has_sent = 1;
}

/* The saved state is little-endian, and ends with its CRC-32. */

static uint8_t *put(uint8_t *bytes, uint32_t value, unsigned count)
{
    for (; count; count--, value >>= 8) *bytes++ = (uint8_t)value;
    return bytes;
}

static uint32_t take(const uint8_t **bytes, unsigned count)
{
    uint32_t value = 0;
    for (unsigned at = 0; at < count; at++) value |= (uint32_t)*(*bytes)++ << 8 * at;
    return value;
}

static uint32_t crc32(const uint8_t *bytes)
{
    uint32_t crc = UINT32_MAX;
    for (unsigned bit = 0; bit < 8u * CHECKED_BYTES; bit++) {
        if (bit % 8 == 0) crc ^= bytes[bit / 8];
        crc = (crc >> 1) ^ (crc & 1u ? UINT32_C(0xEDB88320) : 0);
    }
    return ~crc;
}

void {{ name }}_save(const device_t *device, uint8_t *bytes)
{
    uint8_t *next = put(put(bytes, STATE_TAG, 4), device->index, 4);
    next = put(put(next, (uint32_t)device->stream, 4), (uint32_t)(device->stream >> 32), 4);
    for (unsigned slot = 0; slot < {{ NAME }}_SLOTS; slot++) {
        next = put(put(next, device->recent_misses[slot], 4), device->usual_misses[slot], 4);
        next = put(next, device->ages[slot], 2);
        for (unsigned option = 0; option <= SILENCE; option++) {
            next = put(next, device->penalties[slot][option], 2);
        }
    }
    put(next, crc32(bytes), 4);
}

int {{ name }}_restore(device_t *device, const uint8_t *bytes)
{
    const uint8_t *next = bytes, *end = bytes + CHECKED_BYTES;
    if (take(&end, 4) != crc32(bytes) || take(&next, 4) != STATE_TAG) return 0;
    const uint32_t index = take(&next, 4);
    if (index >= {{ NAME }}_DEVICES) return 0;
    device->index = index;
    device->stream = take(&next, 4);
    device->stream |= (uint64_t)take(&next, 4) << 32;
    device->has_sent = 0;
    for (unsigned slot = 0; slot < {{ NAME }}_SLOTS; slot++) {
        device->recent_misses[slot] = take(&next, 4);
        device->usual_misses[slot] = take(&next, 4);
        device->ages[slot] = (uint16_t)take(&next, 2);
        for (unsigned option = 0; option <= SILENCE; option++) {
            device->penalties[slot][option] = (uint16_t)take(&next, 2);
        }
    }
    return 1;
}
{% include "send.c" %}
