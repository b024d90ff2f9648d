/* After a report, the device and the center both expect
 *
 *     value + band * (slopes . paths[age]) + gain * (cycle(now) - cycle(then))
 *
 * and the device reports again when its reading is a band or further from that. The band
 * narrows as the silence lasts. No product passes 2^31, and every quotient is cut toward
 * zero. */
#include "{{ name }}.h"

#define ONE ((int32_t){{ model.ONE }})
#define WEIGHT_ONE ((int32_t){{ model.WEIGHT_ONE }})
#define LARGEST_SHORT ((int32_t){{ model.LARGEST_SHORT }})
#define PERIOD ((uint32_t){{ own.period }})

enum { MEANS = {{ model.MEANS }}, GAIN = {{ model.GAIN }}, UNITS = {{ hidden.shape[1] }}, AGES = {{ paths | length }}, KNOTS = {{ model.KNOTS }} };
enum { HALVING_AGE = {{ model.HALVING_AGE }}, NARROWEST_AGE = {{ model.NARROWEST_AGE }} };
enum { SLOPE_STEP = {{ model.SLOPE_STEP }} };

static const int16_t paths[AGES][2] = {{ paths | array }};
static const uint8_t spans[GAIN] = {{ spans | array }};

/* The network that picks the slopes and the gain. Each layer's last row is its bias. */
static const int16_t hidden[MEANS + 1][UNITS] = {{ hidden | array }};
static const int16_t output[UNITS + MEANS + 1][4] = {{ output | array }};

static int32_t within(int32_t value, int32_t most)
{
    return value > most ? most : value < -most ? -most : value;
}

static int32_t in_bands(int32_t change, int32_t band, int32_t most)
{
    return within(change, most * band) * ONE / band;
}

static int32_t cycle(const {{ name }}_sensor *sensor, uint32_t round)
{
    const uint32_t place = round % PERIOD * (KNOTS * WEIGHT_ONE) / PERIOD, knot = place / WEIGHT_ONE;
    const int32_t before = sensor->cycle[knot], after = sensor->cycle[(knot + 1) % KNOTS];
    return before + (after - before) * (int32_t)(place % WEIGHT_ONE) / WEIGHT_ONE;
}

/* Updates the running means of the steps, their sizes, and how they follow the cycle. */
static void note({{ name }}_device *device, uint32_t round, int32_t reading)
{
    const {{ name }}_sensor *sensor = device->sensor;
    int16_t *mean = device->means;
    const int32_t band = device->wanted, now = cycle(sensor, round), gain = mean[GAIN];
    const int32_t change = device->band ? in_bands(reading - device->latest, band, 7) : 0;
    const int32_t mild = within(change, 2 * ONE), size = mild < 0 ? -2 * mild : 2 * mild;
    const int32_t usual = in_bands(now - cycle(sensor, round % PERIOD + PERIOD - 1), band, 3);
    const int32_t coming = in_bands(cycle(sensor, round % PERIOD + 1) - now, band, 3);
    const int32_t step = in_bands(sensor->cycle_step, band, 3), expected = gain * usual / ONE;
    const int32_t news[GAIN] = {
        mild, mean[0], mean[1], 2 * mild, 3 * mild, 4 * change, (change - mild) / 2, 2 * expected,
        2 * (gain * coming / ONE), size, size, ONE * within(mild * mean[0], 1),
    };
    for (int k = 0; k < GAIN; k++) mean[k] = (int16_t)(mean[k] + (news[k] - mean[k]) / spans[k]);
    const int32_t pull = (mild - expected) * usual / ({{ model.GAIN_SPAN }} * (step * step / ONE + 10));
    mean[GAIN] = (int16_t)(ONE + within(gain + pull - ONE, ONE));
    device->latest = reading;
}

static void choose_forecast({{ name }}_device *device)
{
    int32_t seen[UNITS + MEANS], total;
    for (int k = 0; k < MEANS; k++) seen[UNITS + k] = device->means[k];
    for (int j = 0; j < UNITS; j++) {
        total = hidden[MEANS][j] * ONE;
        for (int k = 0; k < MEANS; k++) total += hidden[k][j] * seen[UNITS + k];
        seen[j] = total < 0 ? 0 : within(total / WEIGHT_ONE, {{ model.LARGEST_HIDDEN }});
    }
    for (int j = 0; j < 4; j++) {
        total = output[UNITS + MEANS][j] * ONE;
        for (int k = 0; k < UNITS + MEANS; k++) total += output[k][j] * seen[k];
        total = within(total / WEIGHT_ONE, LARGEST_SHORT);
        total = j == 3 ? total * seen[UNITS + GAIN] / (ONE * ONE / WEIGHT_ONE) : total / SLOPE_STEP;
        device->forecast[j] = (int16_t)(within(total, {{ model.LARGEST_FIELD }}) * (j == 3 ? 1 : SLOPE_STEP));
    }
}

void {{ name }}_init({{ name }}_device *device, const {{ name }}_sensor *sensor)
{
    uint8_t *bytes = (uint8_t *)device;
    for (unsigned at = 0; at < sizeof *device; at++) bytes[at] = 0;
    device->sensor = sensor;
    device->wanted = (uint16_t)sensor->band;
    device->means[GAIN] = {{ model.FIRST_GAIN }};
}

/* What a report forecasts for a round. */
static int32_t expect(const {{ name }}_sensor *sensor, uint32_t round, uint32_t then, int32_t value, int32_t band, const int16_t forecast[4])
{
    const uint32_t age = round - then;
    int32_t ahead = age ? forecast[0] * WEIGHT_ONE : 0; /* the first path is one step */
    for (int k = 0; k < 2; k++) ahead += (int32_t)forecast[k + 1] * paths[age < AGES ? age : AGES - 1][k];
    ahead = within(ahead / WEIGHT_ONE, LARGEST_SHORT) * band / ONE;
    return value + ahead + (cycle(sensor, round) - cycle(sensor, then)) * forecast[3] / WEIGHT_ONE;
}

int {{ name }}_sample({{ name }}_device *device, uint32_t round, int32_t reading)
{
    const {{ name }}_sensor *sensor = device->sensor;
    const uint32_t age = round - device->round;
    const int32_t value = device->value, band = device->band;
    reading = within(reading, {{ model.LARGEST_VALUE }});
    note(device, round, reading);
    const int32_t miss = reading - expect(sensor, round, device->round, value, band, device->forecast);
    const int crossed = (reading < sensor->low) != (value < sensor->low)
        || (reading > sensor->high) != (value > sensor->high);
    const int32_t waited = age < NARROWEST_AGE ? (int32_t)age : NARROWEST_AGE;
    const int32_t half = band ? 1 + (band - 1) * HALVING_AGE / (HALVING_AGE + waited) : 0;
    int calm = -half < miss && miss < half && age < sensor->heartbeat && !crossed;
{% if odds %}
    /* The last report may have been lost, so the earlier one's miss counts too, by its chance. */
    calm = calm && device->earlier_band;
    if (calm) {
        const int32_t expected = expect(sensor, round, device->earlier_round, device->earlier_value, device->earlier_band, device->earlier_forecast);
        const int32_t own = in_bands(miss, half, 1), stale = in_bands(reading - expected, half, {{ model.LARGEST_MISS }});
        calm = own * own + stale * stale / {{ odds }} < ONE * ONE;
    }
{% endif %}
    if (calm) return 0;
{% if odds %}
    device->earlier_round = device->round, device->earlier_value = value, device->earlier_band = device->band;
    for (int k = 0; k < 4; k++) device->earlier_forecast[k] = device->forecast[k];
{% endif %}
    choose_forecast(device);
    device->value = reading, device->round = round, device->band = device->wanted;
    return 1;
}

void {{ name }}_report(const {{ name }}_device *device, uint8_t bytes[{{ NAME }}_REPORT_BYTES])
{
    for (unsigned at = 0; at < {{ NAME }}_REPORT_BYTES; at++) { /* little-endian */
        const uint32_t field = at < 4 ? (uint32_t)device->value >> (at & 2) * 8
            : at < 6 ? device->band : (uint16_t)device->forecast[at / 2 - 3];
        bytes[at] = (uint8_t)(field >> at % 2 * 8);
    }
}
